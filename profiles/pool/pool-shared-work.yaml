name: pool-shared-work
description: Three agents get the same five tasks. Five run, and a writer reports without fetching.
workers: 3
tasks: [Acme Corp, Bolt Ltd, Core Inc, Dune Co, Echo LLC]
fault: none
lease_seconds: 30.0
source: |
  fn work(company):
    X figures = load(company)
    S discount_rate = 0.08
    D round(figures.revenue / (1 + discount_rate))

  fn report(companies):
    X figures = load_all(companies)
    D sum([each.revenue for each in figures])
