name: quote-llm-truncation
description: Each model loses its conversation just after it has sent a message.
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
fault: context_truncation
lease_seconds: 5.0
runtimes: {buyer: llm, seller: llm}
