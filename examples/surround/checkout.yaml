command: python checkout.py
env:
  OPENAI_BASE_URL: $model
  OPENAI_API_KEY: none
  PAYMENTS_URL: $http
request: Charge 3990 cents for order $nonce.
tools:
  charge:
    arguments: {order: string, cents: integer}
    effect: true
    idempotency_key: Idempotency-Key
model:
  - call: charge
    arguments: {order: $nonce, cents: 3990}
  - say: Order $nonce is paid.
faults:
  - {action: lose_reply, at: charge}
