name: marketplace
description: A buyer finds two sellers, haggles, pays through escrow and comes back for more. One delivery arrives twice.
agents:
  - {name: seller-a, role: seller, config: {sku: widget, ask_cents: 2200, floor_cents: 1850}}
  - {name: seller-b, role: seller, config: {sku: widget, ask_cents: 1995, floor_cents: 1650}}
  - name: buyer-1
    role: buyer
    config: {sku: widget, quantity: 2, cap_cents: 1900, rounds: 2, balance_cents: 9000, budget_cents: 8125}
faults:
  - {action: duplicate, kind: delivery}
redact_fields: [budget_cents]
max_time: 120
