name: consensus
description: Two of three acknowledgements are lost. The proposer retries, and commits only on a majority.
agents:
  - {name: proposer, role: proposer, config: {value: plan-a}}
  - {name: acceptor, role: acceptor, count: 3}
faults:
  - {action: drop, kind: prepare_ack, nth: 1}
  - {action: drop, kind: prepare_ack, nth: 2}
max_time: 120
