name: paxos
plugin_files: [../paxos.py]
agents:
  - {name: proposer, role: paxos_proposer, count: 3, config: {bug: first_value}}
  - {name: acceptor, role: paxos_acceptor, count: 3, config: {bug: first_value}}
faults:
  - {action: partition, groups: [[proposer-1, proposer-3], [proposer-2, acceptor-1, acceptor-2, acceptor-3]], start: 0.54, heal: 1.54}
  - {action: partition, groups: [[acceptor-1, proposer-2], [proposer-1, proposer-3, acceptor-2, acceptor-3]], start: 2.153, heal: 10.153}
