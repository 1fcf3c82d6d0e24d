# Copy this to .github/workflows/town.yml, and change SELLER to the command that starts your agent.
name: town

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  SELLER: python examples/http_seller.py

jobs:
  faults:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install agent-town

      - name: Kill the agent while it holds a request
        run: town run quote-crash-restart --agent "seller=cmd:$SELLER" --junit runs/town.xml

      - name: Search for faults that break it
        run: town explore quote-clean --agent "seller=cmd:$SELLER"

      # A bundle's state/ holds the agent's own output, and is private. A counterexample is not redacted:
      # exclude runs/**/*.yaml too if your scenario or profile holds a secret.
      - name: Keep the evidence
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: town-evidence
          path: |
            runs/
            !runs/**/state/**
