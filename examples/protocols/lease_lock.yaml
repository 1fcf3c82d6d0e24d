name: lease_lock
plugin_files: [lease_lock.py]
agents:
  - {name: lock, role: lock}
  - {name: store, role: store}
  - {name: worker, role: worker, count: 3}
