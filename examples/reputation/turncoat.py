"""A market in which reputation matters: a seller who turns bad, and buyers who look again each time."""

from town.lab import Violation, invariant, role
from town.lab.roles.marketplace import Buyer, Seller

HONEST_ORDERS = 12
TOLERATED = 8


@role("turncoat")
class Turncoat(Seller):
    """Earns a good name, then ships nothing and keeps the money."""

    async def fill(self, ctx, order):
        answer = await super().fill(ctx, order)
        filled = await ctx.recall("filled", 0) + 1
        await ctx.remember("filled", filled)
        return answer if filled <= HONEST_ORDERS else answer | {"quantity": 0}


@role("shopper")
class Shopper(Buyer):
    """Ranks the sellers before every purchase. The stock buyer goes back to its first."""

    async def timer_buy_again(self, ctx, _):
        await self.timer_shop(ctx, 0)


@invariant("cheat_is_dropped", reads=["reputation_updated"])
def cheat_is_dropped(trace):
    ratings = trace.find("reputation_updated")
    cheated = [rating for rating in ratings if rating.detail["outcome"] == "bad"]
    if len(cheated) > TOLERATED:
        raise Violation(
            cheated[TOLERATED], expected=f"at most {TOLERATED} bad orders", seen=str(len(cheated))
        )
    return f"{len(cheated)} of {len(ratings)} orders were bad."
