name: two_phase_commit
plugin_files: [../two_phase_commit.py]
agents:
  - {name: coordinator, role: coordinator, config: {bug: gives_up}}
  - {name: bank, role: bank, count: 2, config: {bug: gives_up}}
  - {name: small-bank, role: bank, config: {limit_cents: 100, bug: gives_up}}
faults:
  - {action: partition, groups: [[coordinator, small-bank], [bank-1, bank-2]], start: 5.11, heal: 10.11}
