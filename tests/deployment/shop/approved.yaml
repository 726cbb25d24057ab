parameters:
  queue: {type: string}
steps:
  - id: notice
    skill: shop/create_ticket
    arguments: {title: Refunds are starting, queue: {$param: queue}}
  - id: refunds
    skill: shop/create_ticket
    after: notice
    for_each: [A-1, A-3]
    arguments:
      title: {$template: "Refund order {0}", $refs: [{$item: "@"}]}
      queue: {$param: queue}
    approval: true
