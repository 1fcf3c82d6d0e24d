name: paxos
plugin_files: [../paxos.py]
agents:
  - {name: proposer, role: paxos_proposer, count: 3, config: {bug: stale_promises}}
  - {name: acceptor, role: paxos_acceptor, count: 3, config: {bug: stale_promises}}
faults:
  - {action: crash, agent: proposer-2, at: 0.01, restart: 1.2}
  - {action: crash, agent: proposer-3, at: 0.01, restart: 10}
  - {action: latency, kind: promise, to: proposer-1, delay: 1.8, end: 1.5}
  - {action: drop_rate, rate: 1.0, kind: prepare, from: proposer-1, start: 1.5, end: 4}
