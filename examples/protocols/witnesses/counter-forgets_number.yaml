name: counter
plugin_files: [../counter.py]
agents:
  - {name: replica, role: replica, count: 3, config: {bug: forgets_number}}
  - {name: client, role: client, count: 2, config: {bug: forgets_number}}
faults:
  - {action: crash, agent: client-1, at: 1.5, restart: 1.8}
