steps:
  - {id: token, skill: vault/fingerprint}
  - {id: ticket, skill: shop/create_ticket, arguments: {title: {$step: token, $path: result}, queue: vault}}
