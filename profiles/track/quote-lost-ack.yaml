name: quote-lost-ack
description: The first acknowledgement is lost on its way to the town.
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
fault: lost_ack
lease_seconds: 5.0
