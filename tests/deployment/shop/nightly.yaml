request: "Report on {{ $TEST_SECRET }} and {{ nothing }}"
parameters:
  note: {type: string, default: "{{ $TEST_SECRET }} \"quoted\" `ticked`\nnext line"}
steps:
  - {id: day, skill: shop/create_ticket, arguments: {title: {$date: {days: -1}}, queue: days}}
  - {id: note, skill: shop/create_ticket, arguments: {title: {$param: note}, queue: notes}}
  - {id: modules, skill: shop/loaded_modules, after: [day, note]}
  - id: log
    skill: shop/create_ticket
    arguments: {title: {$template: "{0}", $refs: [{$step: modules}]}, queue: modules}
