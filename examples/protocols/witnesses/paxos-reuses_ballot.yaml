name: paxos
plugin_files: [../paxos.py]
agents:
  - {name: proposer, role: paxos_proposer, count: 3, config: {bug: reuses_ballot}}
  - {name: acceptor, role: paxos_acceptor, count: 3, config: {bug: reuses_ballot}}
faults:
  - {action: crash, agent: proposer-2, at: 0.01, restart: 10}
  - {action: crash, agent: proposer-3, at: 0.01, restart: 1.6}
  - {action: drop, kind: accept, from: proposer-1, to: acceptor-1, nth: 1}
  - {action: drop, kind: accept, from: proposer-1, to: acceptor-3, nth: 1}
  - {action: crash, agent: proposer-1, at: 1.25, restart: 20}
  - {action: drop, kind: prepare, from: proposer-3, to: acceptor-2, nth: 1}
  - {action: drop, kind: accept, from: proposer-3, to: acceptor-2, nth: 1}
  - {action: drop, kind: accept, from: proposer-3, to: acceptor-3, nth: 1}
  - {action: crash, agent: proposer-3, at: 1.85, restart: 1.95}
  - {action: drop, kind: prepare, from: proposer-3, to: acceptor-1, nth: 2}
  - {action: drop, kind: accept, from: proposer-3, to: acceptor-1, nth: 2}
