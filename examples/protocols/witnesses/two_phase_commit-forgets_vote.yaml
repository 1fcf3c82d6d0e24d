name: two_phase_commit
plugin_files: [../two_phase_commit.py]
agents:
  - {name: coordinator, role: coordinator, config: {bug: forgets_vote}}
  - {name: bank, role: bank, count: 2, config: {bug: forgets_vote}}
  - {name: small-bank, role: bank, config: {limit_cents: 100, bug: forgets_vote}}
faults:
  - {action: crash, agent: small-bank, at: 5.11, restart: 10.11}
  - {action: partition, groups: [[bank-1, coordinator], [bank-2, small-bank]], start: 5.11, heal: 13.11}
