name: crashing_market
description: The seller is down when the order comes, and the buyer when the goods do. Both restart and settle once.
agents:
  - {name: seller, role: seller, config: {sku: widget, ask_cents: 1995, floor_cents: 1650}}
  - {name: buyer, role: buyer, config: {sku: widget, quantity: 2, cap_cents: 1900, rounds: 2, balance_cents: 9000}}
faults:
  - {action: crash, agent: seller, at: 1.75, restart: 3}
  - {action: crash, agent: buyer, at: 3.35, restart: 8}
max_time: 120
