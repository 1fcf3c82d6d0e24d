name: capability_spoofing_weak_auth
description: The same town with no signature checks. The spoofer is paid, which shows what the auth layer is for.
layers: {auth: plain.v1}
agents:
  - {name: seller, role: seller, config: {sku: widget, ask_cents: 1995, floor_cents: 1650}}
  - {name: spoofer, role: spoofer, config: {claimed_capability: sell.widget}}
  - {name: buyer, role: buyer, config: {sku: widget, quantity: 2, cap_cents: 1900, balance_cents: 9000}}
expect_verdict: failed
max_time: 120
