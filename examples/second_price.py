"""A Lab plugin: the winner pays the second-best bid.

town compare auction --plugin examples/second_price.py --swap coordination=second_price.v1
"""

from town.lab import register
from town.lab.layers.markets import ContractNet


@register("coordination", "second_price.v1")
class SecondPrice(ContractNet):
    """The best bid wins, at the price of the runner-up."""

    def choose(self, bids, rule):
        ranked = sorted(bids, key=bids.get, reverse=rule == "highest")
        return {"winner": ranked[0], "cents": bids[ranked[:2][-1]]}
