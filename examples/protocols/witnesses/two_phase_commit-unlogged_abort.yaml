name: two_phase_commit
plugin_files: [../two_phase_commit.py]
agents:
  - {name: coordinator, role: coordinator, config: {bug: unlogged_abort}}
  - {name: bank, role: bank, count: 2, config: {bug: unlogged_abort}}
  - {name: small-bank, role: bank, config: {limit_cents: 100, bug: unlogged_abort}}
faults:
  - {action: delay, delay: 2, kind: prepare, from: coordinator, to: bank-2, start: 0.99}
