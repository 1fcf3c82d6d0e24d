# Copy this to .github/workflows/town.yml. Change TOWN_PACKAGE, and the two steps that name your agent.
name: town

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # A copy of Town's source, a wheel, or git+URL@COMMIT.
  TOWN_PACKAGE: ./vendor/town

jobs:
  faults:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install Town, apart from the agent's packages
        run: pipx install "$TOWN_PACKAGE"

      # Ubuntu 24.04 denies unprivileged programs the namespaces that seal an agent's files and processes.
      - name: Allow the kernel's seal
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install the agent
        run: pip install -r requirements.txt

      - name: Search for faults that break the agent
        run: town explore --junit runs/town.xml -- python main.py 'Refund order $nonce'

      # A bundle's state/ holds the agent's own output, and is private.
      - name: Keep the findings
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: town-findings
          path: |
            runs/
            !runs/**/state/**
