name: paxos
plugin_files: [../paxos.py]
agents:
  - {name: proposer, role: paxos_proposer, count: 3, config: {bug: forgets_promise}}
  - {name: acceptor, role: paxos_acceptor, count: 3, config: {bug: forgets_promise}}
faults:
  - {action: crash, agent: proposer-2, at: 0.01, restart: 1.2}
  - {action: crash, agent: proposer-3, at: 0.01, restart: 10}
  - {action: latency, kind: accept, from: proposer-1, delay: 0.6, end: 1.5}
  - {action: crash, agent: acceptor-1, at: 1.7, restart: 1.8}
  - {action: crash, agent: acceptor-2, at: 1.7, restart: 1.8}
