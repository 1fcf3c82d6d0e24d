name: counter
plugin_files: [../counter.py]
agents:
  - {name: replica, role: replica, count: 3, config: {bug: writes_behind}}
  - {name: client, role: client, count: 2, config: {bug: writes_behind}}
faults:
  - {action: crash, agent: replica-1, at: 3.409, restart: 5.409}
