name: two_phase_commit
plugin_files: [../two_phase_commit.py]
agents:
  - {name: coordinator, role: coordinator, config: {bug: presumes_early}}
  - {name: bank, role: bank, count: 2, config: {bug: presumes_early}}
  - {name: small-bank, role: bank, config: {limit_cents: 100, bug: presumes_early}}
faults:
  - {action: delay, delay: 2, kind: vote, from: bank-1, nth: 1}
  - {action: drop_rate, rate: 1.0, kind: inquiry, from: bank-1, end: 4}
  - {action: drop_rate, rate: 1.0, kind: inquiry, to: bank-2, end: 4}
  - {action: drop_rate, rate: 1.0, kind: inquiry, to: small-bank, end: 4}
