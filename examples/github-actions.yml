# Copy this to .github/workflows/town.yml, and set the two variables under `env`.
name: town

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # What pip installs: a copy of Town's source, a wheel, or git+URL@COMMIT.
  TOWN_PACKAGE: ./vendor/town
  # The command that starts your agent.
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
      - run: pip install "$TOWN_PACKAGE"

      - name: Kill the agent while it holds a request
        run: town run quote-crash-restart --agent "seller=cmd:$SELLER" --junit runs/town.xml

      - name: Search for faults that break it
        run: town explore quote-clean --agent "seller=cmd:$SELLER"

      # A bundle's state/ holds the agent's own output, and is private.
      - name: Keep the evidence
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: town-evidence
          path: |
            runs/
            !runs/**/state/**
