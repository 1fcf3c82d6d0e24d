"""The stock roles. Each survives lost, repeated and reordered messages, partitions and restarts."""

from town.agents.api import Agent
from town.lab.roles.auction import Auctioneer, Bidder
from town.lab.roles.consensus import Acceptor, Proposer
from town.lab.roles.marketplace import Buyer, Seller, Spoofer
from town.lab.roles.supply_chain import Customer, Manufacturer, Supplier
from town.lab.roles.voting import BallotBox, Voter

STOCK_ROLES: dict[str, type[Agent]] = {
    "seller": Seller,
    "buyer": Buyer,
    "spoofer": Spoofer,
    "auctioneer": Auctioneer,
    "bidder": Bidder,
    "ballot_box": BallotBox,
    "voter": Voter,
    "proposer": Proposer,
    "acceptor": Acceptor,
    "customer": Customer,
    "manufacturer": Manufacturer,
    "supplier": Supplier,
}
