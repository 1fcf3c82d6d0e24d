name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: obeys_old_leader}}
faults:
  - {action: delay, delay: 3.17, kind: append, from: node-1, to: node-3}
  - {action: drop, kind: append, from: node-1, to: node-2, nth: 1}
  - {action: partition, groups: [[node-1], [node-2, node-3]], start: 1.5, heal: 4.44}
  - {action: partition, groups: [[node-2], [node-1, node-3]], start: 4.44, heal: 15.54}
