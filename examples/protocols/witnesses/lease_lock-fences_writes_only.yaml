name: lease_lock
plugin_files: [../lease_lock.py]
agents:
  - {name: lock, role: lock, config: {bug: fences_writes_only}}
  - {name: store, role: store, config: {bug: fences_writes_only}}
  - {name: worker, role: worker, count: 3, config: {bug: fences_writes_only}}
faults:
  - {action: delay, delay: 2, kind: write, from: worker-2, to: store, start: 1.645}
