name: reordered_consensus
description: Two proposers compete while messages overtake each other. One value is chosen.
agents:
  - {name: proposer-a, role: proposer, config: {value: plan-a}}
  - {name: proposer-b, role: proposer, config: {value: plan-b}}
  - {name: acceptor, role: acceptor, count: 5}
faults:
  - {action: reorder, rate: 0.5}
max_time: 300
