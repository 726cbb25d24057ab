parameters:
  gate: {type: string}
steps:
  - {id: before, skill: shop/create_ticket, arguments: {title: before, queue: {$param: gate}}}
  - {id: gate, skill: shop/pass_gate, arguments: {gate: {$param: gate}}, after: before}
  - {id: beyond, skill: shop/create_ticket, arguments: {title: beyond, queue: {$param: gate}}, after: gate}
