version: 1
name: refund-lost-orders
request: Find a customer's lost orders, and refund them once a person agrees
parameters:
  email: {type: string, default: ana@example.com}
steps:
  - id: customer
    skill: shop/find_customer
    arguments: {email: {$param: email}}
  - id: order_ids
    skill: shop/list_orders
    arguments: {customer_id: {$step: customer, $path: id}}
  - id: orders
    skill: shop/get_order
    for_each: {$step: order_ids}
    arguments: {order_id: {$item: "@"}}
  - id: refunds
    skill: shop/refund_order
    for_each: {$step: orders, $path: "[?status == 'lost']"}
    arguments: {order_id: {$item: id}}
    approval: true
