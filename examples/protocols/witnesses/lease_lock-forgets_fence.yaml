name: lease_lock
plugin_files: [../lease_lock.py]
agents:
  - {name: lock, role: lock, config: {bug: forgets_fence}}
  - {name: store, role: store, config: {bug: forgets_fence}}
  - {name: worker, role: worker, count: 3, config: {bug: forgets_fence}}
faults:
  - {action: delay, delay: 3.5, kind: write, from: worker-2, to: store, start: 1.645}
  - {action: crash, agent: store, at: 4.95, restart: 5.05}
