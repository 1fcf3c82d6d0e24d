name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: forgets_vote}}
faults:
  - {action: drop, kind: request_vote, from: node-1, to: node-2, nth: 1}
  - {action: partition, groups: [[node-1], [node-2, node-3]], start: 1.471, heal: 6.471}
  - {action: crash, agent: node-3, at: 1.481, restart: 1.491}
