name: lossy_market
description: Ten buyers trade with five sellers while a fifth of all messages is lost.
agents:
  - {name: seller, role: seller, count: 5, config: {sku: widget, ask_cents: 1995, floor_cents: 1650}}
  - {name: buyer, role: buyer, count: 10, config: {sku: widget, quantity: 1, cap_cents: 1900, rounds: 2, balance_cents: 9000}}
faults:
  - {action: drop_rate, rate: 0.2}
