name: counter
plugin_files: [../counter.py]
agents:
  - {name: replica, role: replica, count: 3, config: {bug: high_water_mark}}
  - {name: client, role: client, count: 2, config: {bug: high_water_mark}}
faults:
  - {action: partition, groups: [[client-1, replica-3], [replica-1, replica-2, client-2]], start: 1.089, heal: 4.089}
