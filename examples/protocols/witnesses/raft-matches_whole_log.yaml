name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: matches_whole_log}}
faults:
  - {action: partition, groups: [[node-1], [node-2, node-3]], start: 1.9, heal: 3.539}
  - {action: partition, groups: [[node-2], [node-1, node-3]], start: 3.539, heal: 4.504}
  - {action: partition, groups: [[node-3], [node-1, node-2]], start: 4.504, heal: 5.405}
  - {action: partition, groups: [[node-1], [node-2, node-3]], start: 5.405, heal: 16.505}
