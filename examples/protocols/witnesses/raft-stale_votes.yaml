name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: stale_votes}}
faults:
  - {action: duplicate, delay: 8, kind: vote, from: node-3, to: node-1, start: 1.361}
  - {action: crash, agent: node-1, at: 1.981, restart: 4.981}
  - {action: partition, groups: [[node-1], [node-2, node-3]], start: 5.395, heal: 8.395}
