name: partitioned_consensus
description: The proposer is left with a minority until 8 s. Nothing commits before the network heals.
agents:
  - {name: proposer, role: proposer, config: {value: plan-a}}
  - {name: near, role: acceptor, count: 2}
  - {name: far, role: acceptor, count: 3}
faults:
  - {action: partition, groups: [[proposer, near], [far]], heal: 8}
max_time: 120
