name: quote-crash-restart
description: The seller is killed holding the request, fenced and restarted.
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
fault: crash_after_claim
lease_seconds: 1.5
