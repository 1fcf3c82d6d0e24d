name: gossip
description: A rumour spreads through fifty agents while a third of all messages is lost.
plugin_files: [gossip.py]
agents:
  - {name: source, role: gossip, config: {rumour: the bridge is open}}
  - {name: neighbour, role: gossip, count: 49}
faults:
  - {action: drop_rate, rate: 0.33}
