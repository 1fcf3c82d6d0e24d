name: raft
plugin_files: [../raft.py]
max_time: 60
agents:
  - {name: node, role: raft, count: 5, config: {bug: stale_replies}}
faults:
  - {action: partition, groups: [[node-1, node-2], [node-3, node-4, node-5]], start: 1.47, heal: 2.905}
  - {action: crash, agent: node-2, at: 2.171, restart: 34.507}
  - {action: crash, agent: node-4, at: 3.206, restart: 34.507}
  - {action: drop_rate, rate: 1.0, kind: request_vote, from: node-3, start: 2.906, end: 34.507}
  - {action: drop_rate, rate: 1.0, kind: request_vote, from: node-5, start: 2.906, end: 34.507}
  - {action: delay, delay: 31.636, kind: appended, from: node-2, nth: 2}
  - {action: partition, groups: [[node-1, node-3], [node-2, node-4, node-5]], start: 33.506, heal: 43.507}
