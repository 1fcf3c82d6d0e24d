name: two_phase_commit
plugin_files: [../two_phase_commit.py]
agents:
  - {name: coordinator, role: coordinator, config: {bug: unlogged_commit}}
  - {name: bank, role: bank, count: 2, config: {bug: unlogged_commit}}
  - {name: small-bank, role: bank, config: {limit_cents: 100, bug: unlogged_commit}}
faults:
  - {action: crash, agent: coordinator, at: 5.21, restart: 5.51}
  - {action: crash, agent: small-bank, at: 5.21, restart: 7.21}
