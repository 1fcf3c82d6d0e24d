# What real servers answered, with credentials removed. Read it before you share it.
format: 1
model:
- asked: Refund order $nonce
  system: You work at the refunds desk.
  turns:
  - - call: refund
      arguments: {order: $nonce, cents: 1250}
  say: Refund re_125cf9f3f16dfa011 is on its way.
mcp:
- server: depot.test/mcp
  method: tools/list
  result:
    tools:
    - name: ship
      annotations: {readOnlyHint: false}
      inputSchema: {type: object}
- server: depot.test/mcp
  method: tools/call
  params:
    name: ship
    arguments: {order: $nonce}
  result:
    content:
    - {text: Shipped $nonce, type: text}
http:
- request: POST shop.test/refunds
  arguments: {order: $nonce, cents: 1250}
  status: 201
  reply: {id: re_125cf9f3f16dfa011, desk: Lisbon, client_secret: withheld-by-town}
  location: /refunds/re_125cf9f3f16dfa011
- request: GET shop.test/logo.png
  type: image/png
  binary: iVBORw0KGgo=
- request: GET shop.test/rates
  type: text/csv
  reply: EUR,1
  link: </rates?page=2>; rel="next"
  price: 0.01
