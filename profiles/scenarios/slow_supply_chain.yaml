name: slow_supply_chain
description: Every message takes from 0.3 to 2.3 s, so retries cross their own answers.
agents:
  - {name: customer, role: customer, count: 2, config: {product: lamp, price_cents: 5000, balance_cents: 5000}}
  - {name: maker, role: manufacturer, config: {product: lamp, components: [shade, bulb], balance_cents: 6000}}
  - {name: shades, role: supplier, count: 2, config: {component: shade, price_cents: 1500}}
  - {name: bulbs, role: supplier, config: {component: bulb, price_cents: 400}}
faults:
  - {action: latency, delay: 0.2, jitter: 2}
max_time: 120
