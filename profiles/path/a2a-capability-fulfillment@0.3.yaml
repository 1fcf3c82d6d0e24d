format: 1
description: Quote two widgets exactly, and give the same quote when the order comes again.
capability: quote
request:
  sku: widget
  quantity: 2
  unit_price_cents: 1995
  nonce: $nonce
  request_id: order-$nonce
output: one_text_part
expect:
  fields:
    request_id: order-$nonce
    total_cents: 3990
