name: lease_lock
plugin_files: [../lease_lock.py]
agents:
  - {name: lock, role: lock, config: {bug: forgets_lease}}
  - {name: store, role: store, config: {bug: forgets_lease}}
  - {name: worker, role: worker, count: 3, config: {bug: forgets_lease}}
faults:
  - {action: crash, agent: lock, at: 2.571, restart: 2.871}
  - {action: drop_rate, rate: 1.0, from: worker-1, to: store, start: 2.851, end: 4.851}
