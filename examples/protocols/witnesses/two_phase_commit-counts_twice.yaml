name: two_phase_commit
plugin_files: [../two_phase_commit.py]
agents:
  - {name: coordinator, role: coordinator, config: {bug: counts_twice}}
  - {name: bank, role: bank, count: 2, config: {bug: counts_twice}}
  - {name: small-bank, role: bank, config: {limit_cents: 100, bug: counts_twice}}
faults:
  - {action: duplicate, kind: vote, from: bank-1, nth: 2, delay: 0.1}
  - {action: delay, delay: 0.5, kind: vote, from: small-bank, nth: 2}
