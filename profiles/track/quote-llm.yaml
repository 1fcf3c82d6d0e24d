name: quote-llm
description: A model plays each side through a tool loop, with nothing broken.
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
runtimes: {buyer: llm, seller: llm}
