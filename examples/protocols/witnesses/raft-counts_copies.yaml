name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 5, config: {bug: counts_copies}}
faults:
  - {action: partition, groups: [[node-2, node-5], [node-1, node-3, node-4]], start: 1.381, heal: 9.381}
  - {action: duplicate, delay: 1, kind: vote, from: node-2, to: node-5, start: 3.113}
