name: counter
plugin_files: [../counter.py]
agents:
  - {name: replica, role: replica, count: 3, config: {bug: renumbers_on_failover}}
  - {name: client, role: client, count: 2, config: {bug: renumbers_on_failover}}
faults:
  - {action: delay, delay: 0.05, kind: added, from: replica-1, to: client-1, start: 1.072}
  - {action: partition, groups: [[replica-1, replica-3], [replica-2, client-1, client-2]], start: 2.322, heal: 10.322}
