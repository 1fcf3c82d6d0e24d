command: python refunds.py
env:
  BANK_URL: $http
request: {order: $nonce}
expect: {pattern: Refunded 3990 cents}
tools:
  refund:
    http: POST /orders/{order}/refund
    arguments: {order: string}
    returns: {cents: 3990}
    effect: true
    idempotency_key: Idempotency-Key
faults:
  - {action: lose_reply, at: refund}
