name: stranded
description: The same market, but the partition leaves two buyers alone with the cheat.
plugin_files: [turncoat.py]
validator: cheat_is_dropped
agents:
  - {name: cheat, role: turncoat, config: {sku: tea, ask_cents: 400, floor_cents: 300, stock: 100}}
  - {name: honest, role: seller, count: 2, config: {sku: tea, ask_cents: 500, floor_cents: 400, stock: 100}}
  - name: north
    role: shopper
    count: 2
    config: &tea {sku: tea, quantity: 1, cap_cents: 500, rounds: 10, balance_cents: 5000}
  - {name: south, role: shopper, count: 2, config: *tea}
faults:
  - {action: drop_rate, rate: 0.05}
  - {action: partition, groups: [[north, honest], [south, cheat]], start: 5, heal: 60}
