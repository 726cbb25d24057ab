name: late-orders
request: Find the customer ana@example.com and file a ticket for each late order
parameters:
  email: {type: string, default: ana@example.com}
  queue: {type: string, default: tickets}
steps:
  - id: customer
    skill: shop/find_customer
    arguments: {email: {$param: email}}
    why: Serves "Find the customer ana@example.com"
  - id: orders
    skill: shop/list_orders
    arguments: {customer_id: {$step: customer, $path: id}}
    why: Gives the orders that "each late order" needs
  - id: tickets
    skill: shop/create_ticket
    for_each: {$step: orders, $path: "[?late]"}
    arguments:
      title: {$template: "Order {0} is late", $refs: [{$item: id}]}
      queue: {$param: queue}
    why: Serves "file a ticket for each late order"
