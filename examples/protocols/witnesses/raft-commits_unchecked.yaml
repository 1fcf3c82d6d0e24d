name: raft
plugin_files: [../raft.py]
seed: 47
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: commits_unchecked}}
faults:
  - {action: partition, groups: [[node-2], [node-1, node-3]], start: 1.296, heal: 9.246}
