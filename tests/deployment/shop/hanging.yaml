steps:
  - {id: hang, skill: depot/hang}
  - {id: never, skill: shop/create_ticket, arguments: {title: never, queue: never}, after: hang}
