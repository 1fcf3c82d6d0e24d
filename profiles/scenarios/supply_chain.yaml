name: supply_chain
description: A maker buys each part by tender and pays for each on delivery. One part is late, and assembly waits.
agents:
  - {name: customer, role: customer, config: {product: bicycle, price_cents: 30000, balance_cents: 40000}}
  - {name: maker, role: manufacturer, config: {product: bicycle, components: [frame, wheels], balance_cents: 25000}}
  - {name: frames-north, role: supplier, config: {component: frame, price_cents: 9000}}
  - {name: frames-south, role: supplier, config: {component: frame, price_cents: 8200}}
  - {name: wheelwright, role: supplier, config: {component: wheels, price_cents: 6400}}
faults:
  - {action: delay, kind: part_delivery, delay: 1.2}
max_time: 120
