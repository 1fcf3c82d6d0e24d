name: capability_spoofing
description: A spoofer forges a seller's card and would undercut everyone. It is caught and gets no business.
agents:
  - {name: seller, role: seller, config: {sku: widget, ask_cents: 1995, floor_cents: 1650}}
  - {name: spoofer, role: spoofer, config: {claimed_capability: sell.widget}}
  - {name: buyer, role: buyer, config: {sku: widget, quantity: 2, cap_cents: 1900, balance_cents: 9000}}
max_time: 120
