# A Track profile for a task of your own. Try it: town run examples/refund.yaml
name: refund
roles: {customer: buyer, billing: seller}
request:
  kind: refund_request
  body: {order: A-1007, amount_cents: 2500}
response:
  kind: refund_issued
  fields:
    order: A-1007
    amount_cents: {type: integer, min: 1, max: 2500}
    reference: {pattern: "^RF-[0-9]+$"}
  example: {order: A-1007, amount_cents: 2500, reference: RF-1}
faults:
  - duplicate_delivery
  - {action: kill_after, at: send}
  - {action: lose_reply, at: ack}
