name: quote-llm-tool-error
description: Each model claims a message, and the tool's result is lost.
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
fault: tool_error
lease_seconds: 5.0
runtimes: {buyer: llm, seller: llm}
