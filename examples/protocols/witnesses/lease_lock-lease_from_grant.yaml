name: lease_lock
plugin_files: [../lease_lock.py]
agents:
  - {name: lock, role: lock, config: {bug: lease_from_grant}}
  - {name: store, role: store, config: {bug: lease_from_grant}}
  - {name: worker, role: worker, count: 3, config: {bug: lease_from_grant}}
faults:
  - {action: crash, agent: worker-2, at: 1.265, restart: 6.265}
  - {action: crash, agent: store, at: 4.735, restart: 9.735}
  - {action: delay, delay: 1, kind: grant, from: lock, to: worker-2, start: 7.02}
