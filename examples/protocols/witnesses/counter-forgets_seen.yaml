name: counter
plugin_files: [../counter.py]
agents:
  - {name: replica, role: replica, count: 3, config: {bug: forgets_seen}}
  - {name: client, role: client, count: 2, config: {bug: forgets_seen}}
faults:
  - {action: crash, agent: replica-2, at: 3.389, restart: 8.389}
  - {action: partition, groups: [[client-1, replica-1], [replica-2, replica-3, client-2]], start: 13.909, heal: 18.909}
  - {action: crash, agent: replica-2, at: 14.009, restart: 17.009}
