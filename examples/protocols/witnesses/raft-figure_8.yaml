name: raft
plugin_files: [../raft.py]
max_time: 40
agents:
  - {name: node, role: raft, count: 3, config: {bug: figure_8}}
faults:
  - {action: partition, groups: [[node-1], [node-2, node-3]], start: 1.471, heal: 3.54}
  - {action: partition, groups: [[node-2], [node-1, node-3]], start: 3.54, heal: 5.205}
  - {action: partition, groups: [[node-1], [node-2, node-3]], start: 5.205, heal: 19}
