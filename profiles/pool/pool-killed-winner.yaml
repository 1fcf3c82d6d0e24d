name: pool-killed-winner
description: A winner is killed mid-task. Another agent takes over, and each result is accepted once.
workers: 3
tasks: [Acme Corp, Bolt Ltd, Core Inc, Dune Co, Echo LLC]
fault: kill_winner
lease_seconds: 1.5
source: |
  fn work(company):
    X figures = load(company)
    S discount_rate = 0.08
    D round(figures.revenue / (1 + discount_rate))

  fn report(companies):
    X figures = load_all(companies)
    D sum([each.revenue for each in figures])
