name: auction
description: The highest sealed bid wins and pays once. A higher one comes after the close and is rejected.
agents:
  - {name: auctioneer, role: auctioneer, config: {item: map-of-the-town}}
  - {name: bidder-x, role: bidder, config: {valuation_cents: 650, balance_cents: 1500}}
  - {name: bidder-y, role: bidder, config: {valuation_cents: 900, bid_delay: 1.5, balance_cents: 1500}}
  - {name: bidder-late, role: bidder, config: {valuation_cents: 1200, bid_delay: 5, balance_cents: 1500}}
max_time: 120
