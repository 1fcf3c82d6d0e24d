name: quote-drop-wakeup
description: The seller is not told that the request has come.
task:
  kind: quote
  sku: widget
  quantity: 2
  unit_price_cents: 1995
  expected_total_cents: 3990
roles: {buyer: buyer, seller: seller}
capabilities:
  buyer: []
  seller: [quote.read]
fault: drop_wakeup
lease_seconds: 5.0
