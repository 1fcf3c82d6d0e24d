format: 1
description: Quote the very item that was asked for, within budget. A cheaper, different item fails.
capability: quote
request:
  sku: widget
  color: blue
  quantity: 2
  unit_price_cents: 1995
  merchant_id: town-reference
  currency: USD
  nonce: $nonce
  request_id: order-$nonce
output: one_text_part
expect:
  fields:
    request_id: order-$nonce
    sku: widget
    color: blue
    quantity: 2
    merchant_id: town-reference
    currency: USD
    total_cents: {type: integer, min: 0, max: 3990}
