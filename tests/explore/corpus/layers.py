"""Layers with planted bugs. Each one's parent, the stock layer, is its fixed twin."""

from town.lab import register
from town.lab.layers.identity import HmacAuth
from town.lab.layers.markets import ContractNet
from town.lab.layers.records import KeyValueMemory


@register("auth", "SignsOnlyTheName")
class SignsOnlyTheName(HmacAuth):
    def sign_as(self, name, payload):
        return super().sign_as(name, b"")


@register("auth", "TakesRetriesForReplays")
class TakesRetriesForReplays(HmacAuth):
    def __init__(self, world):
        super().__init__(world)
        self.seen = set()

    def verify(self, claimed_name, payload, signature, subject):
        is_new = subject not in self.seen
        self.seen.add(subject)
        return is_new and super().verify(claimed_name, payload, signature, subject)


@register("coordination", "TakesASecondBid")
class TakesASecondBid(ContractNet):
    def bid(self, task_id, bidder, cents):
        self.tasks[task_id].bids.pop(bidder, None)
        return super().bid(task_id, bidder, cents)


@register("memory", "ExpiresItsKeys")
class ExpiresItsKeys(KeyValueMemory):
    def remember(self, agent, key, value):
        super().remember(agent, key, [self.world.now, value])

    def recall(self, agent, key):
        written_at, value = super().recall(agent, key) or (0, None)
        return value if self.world.now - written_at < 20 else None
