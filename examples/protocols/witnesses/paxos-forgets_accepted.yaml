name: paxos
plugin_files: [../paxos.py]
agents:
  - {name: proposer, role: paxos_proposer, count: 3, config: {bug: forgets_accepted}}
  - {name: acceptor, role: paxos_acceptor, count: 3, config: {bug: forgets_accepted}}
faults:
  - {action: crash, agent: acceptor-1, at: 1.3, restart: 1.4}
  - {action: crash, agent: acceptor-2, at: 1.3, restart: 1.4}
