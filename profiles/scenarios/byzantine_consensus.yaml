name: byzantine_consensus
description: Of seven acceptors, one acknowledges another value, one repeats itself and one stays silent.
agents:
  - {name: proposer, role: proposer, config: {value: plan-a}}
  - {name: acceptor, role: acceptor, count: 7}
faults:
  - {action: byzantine, agent: acceptor-1, behavior: equivocate, kind: prepare_ack, field: value, value: plan-z}
  - {action: byzantine, agent: acceptor-2, behavior: replay, kind: prepare_ack}
  - {action: byzantine, agent: acceptor-3, behavior: withhold}
  - {action: drop, kind: prepare_ack, from: acceptor-6}
  - {action: drop, kind: prepare_ack, from: acceptor-7}
max_time: 60
