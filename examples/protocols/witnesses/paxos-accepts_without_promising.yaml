name: paxos
plugin_files: [../paxos.py]
agents:
  - {name: proposer, role: paxos_proposer, count: 3, config: {bug: accepts_without_promising}}
  - {name: acceptor, role: paxos_acceptor, count: 3, config: {bug: accepts_without_promising}}
faults:
  - {action: crash, agent: proposer-2, at: 0.01, restart: 1.2}
  - {action: crash, agent: proposer-3, at: 0.01, restart: 1.85}
  - {action: latency, kind: accept, from: proposer-1, delay: 0.6, end: 1.5}
  - {action: drop, kind: prepare, from: proposer-2, to: acceptor-3, nth: 1}
  - {action: drop, kind: accept, from: proposer-2, to: acceptor-1, nth: 1}
  - {action: drop, kind: prepare, from: proposer-3, to: acceptor-2, nth: 1}
