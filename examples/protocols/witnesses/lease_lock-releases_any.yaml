name: lease_lock
plugin_files: [../lease_lock.py]
agents:
  - {name: lock, role: lock, config: {bug: releases_any}}
  - {name: store, role: store, config: {bug: releases_any}}
  - {name: worker, role: worker, count: 3, config: {bug: releases_any}}
faults:
  - {action: partition, groups: [[store, worker-2], [lock, worker-1, worker-3]], start: 1.245, heal: 2.245}
  - {action: delay, delay: 3, kind: written, from: store, to: worker-3, start: 5.892}
