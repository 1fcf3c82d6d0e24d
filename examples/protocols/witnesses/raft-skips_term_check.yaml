name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: skips_term_check}}
faults:
  - {action: drop_rate, rate: 1.0, from: node-2, to: node-1, start: 1.381, end: 4.381}
  - {action: partition, groups: [[node-1], [node-2, node-3]], start: 1.381, heal: 3.381}
