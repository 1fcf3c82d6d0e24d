name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: votes_again}}
faults:
  - {action: drop, kind: append, from: node-1, to: node-3, nth: 1}
  - {action: crash, agent: node-1, at: 1.6, restart: 1.7}
  - {action: crash, agent: node-3, at: 1.6, restart: 2.2}
  - {action: drop_rate, rate: 1.0, from: node-1, to: node-2, start: 1.6, end: 9}
  - {action: drop_rate, rate: 1.0, from: node-2, to: node-1, start: 1.6, end: 9}
  - {action: drop_rate, rate: 1.0, kind: appended, from: node-3, start: 1.6, end: 9}
