name: paxos
plugin_files: [paxos.py]
agents:
  - {name: proposer, role: paxos_proposer, count: 3}
  - {name: acceptor, role: paxos_acceptor, count: 3}
