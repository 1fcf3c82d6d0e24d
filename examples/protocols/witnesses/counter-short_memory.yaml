name: counter
plugin_files: [../counter.py]
agents:
  - {name: replica, role: replica, count: 3, config: {bug: short_memory}}
  - {name: client, role: client, count: 2, config: {bug: short_memory}}
faults:
  - {action: duplicate, kind: add, from: client-1, nth: 1, delay: 4}
