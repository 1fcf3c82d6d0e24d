name: counter
plugin_files: [counter.py]
agents:
  - {name: replica, role: replica, count: 3}
  - {name: client, role: client, count: 2}
