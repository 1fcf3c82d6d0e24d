name: quote-duplicate-delivery
description: The request comes again after the seller has finished it.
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
fault: duplicate_delivery
lease_seconds: 5.0
