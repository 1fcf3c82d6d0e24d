name: pool-bad-record
description: One record is missing and another's server is down. Both are parked, the rest finish, and a retry mends them.
workers: 3
tasks: [Acme Corp, Bolt Ltd, Core Inc, Dune Co, Echo LLC]
attempts: 3
backoff_seconds: 0.1
outages:
  Bolt Ltd: {status: 404}
  Dune Co: {status: 503}
source: |
  fn work(company):
    X figures = load(company)
    S discount_rate = 0.08
    D round(figures.revenue / (1 + discount_rate))

  fn report(companies):
    X figures = load_all(companies)
    D sum([each.revenue for each in figures])
