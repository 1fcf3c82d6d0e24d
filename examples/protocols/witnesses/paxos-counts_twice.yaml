name: paxos
plugin_files: [../paxos.py]
agents:
  - {name: proposer, role: paxos_proposer, count: 3, config: {bug: counts_twice}}
  - {name: acceptor, role: paxos_acceptor, count: 3, config: {bug: counts_twice}}
faults:
  - {action: crash, agent: proposer-1, at: 0.01, restart: 10}
  - {action: drop, kind: accept, from: proposer-3, to: acceptor-1, nth: 1}
  - {action: duplicate, kind: promise, from: acceptor-1, to: proposer-2, start: 1.9, delay: 0.1}
  - {action: latency, kind: promise, from: acceptor-2, delay: 0.5, start: 1.9}
  - {action: latency, kind: promise, from: acceptor-3, delay: 0.5, start: 1.9}
