name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: always_truncates}}
faults:
  - {action: crash, agent: node-1, at: 1.461, restart: 9.461}
  - {action: partition, groups: [[node-3], [node-1, node-2]], start: 3.53, heal: 6.53}
  - {action: crash, agent: node-3, at: 7.603, restart: 12.603}
  - {action: duplicate, delay: 5, kind: append, from: node-2, to: node-1, start: 11.086}
  - {action: partition, groups: [[node-2], [node-1, node-3]], start: 14.106, heal: 17.106}
