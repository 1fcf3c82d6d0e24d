name: two_phase_commit
plugin_files: [two_phase_commit.py]
agents:
  - {name: coordinator, role: coordinator}
  - {name: bank, role: bank, count: 2}
  - {name: small-bank, role: bank, config: {limit_cents: 100}}
