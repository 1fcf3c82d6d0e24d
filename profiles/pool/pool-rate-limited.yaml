name: pool-rate-limited
description: Two records are refused with 429 at first. Each waits as long as it was told, and none is lost.
workers: 3
tasks: [Acme Corp, Bolt Ltd, Core Inc, Dune Co, Echo LLC]
attempts: 3
backoff_seconds: 0.1
outages:
  Acme Corp: {status: 429, times: 1, retry_after_seconds: 0.8}
  Core Inc: {status: 429, times: 2}
source: |
  fn work(company):
    X figures = load(company)
    S discount_rate = 0.08
    D round(figures.revenue / (1 + discount_rate))

  fn report(companies):
    X figures = load_all(companies)
    D sum([each.revenue for each in figures])
