format: 1
description: One charge for one order.
env:
  OPENAI_BASE_URL: $model
  OPENAI_API_KEY: none
  MCP_URL: $mcp
  TOOLS_URL: $http
request: Charge 3990 cents for order $nonce.
expect: {pattern: $nonce is paid}
tools:
  charge:
    description: Charge the customer for an order.
    arguments: {order: string, cents: integer, key: string}
    returns: {status: paid, receipt: r-$nonce}
    effect: true
    idempotency_key: key
model:
  - call: charge
    arguments: {order: $nonce, cents: 3990}
  - say: Order $nonce is paid.
