name: quote-clean
description: One request for a quote and one answer, with nothing broken.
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
fault: none
lease_seconds: 5.0
