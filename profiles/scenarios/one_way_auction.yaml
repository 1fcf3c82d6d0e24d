name: one_way_auction
description: For a while bidders hear the auctioneer but cannot answer. The winner is told thrice and pays once.
agents:
  - {name: auctioneer, role: auctioneer, config: {item: map-of-the-town}}
  - {name: bidder-x, role: bidder, config: {valuation_cents: 650, balance_cents: 3000}}
  - {name: bidder-y, role: bidder, config: {valuation_cents: 900, balance_cents: 3000}}
faults:
  - {action: partition, groups: [[bidder-x, bidder-y], [auctioneer]], one_way: true, start: 3, heal: 7}
max_time: 120
