name: raft
plugin_files: [raft.py]
max_time: 20
agents:
  - {name: node, role: raft, count: 3}
