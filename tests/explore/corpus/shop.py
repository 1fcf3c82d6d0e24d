"""A customer and a merchant, with planted bugs. The first class of each role is the others' fixed twin."""

from town.lab import ReliableAgent, Violation, invariant, role


@role("Customer")
class Customer(ReliableAgent):
    """Puts the price in escrow, orders, releases the escrow for the goods, and pays the postage."""

    async def on_start(self, ctx):
        await ctx.escrow_hold("order-1", "merchant", 500)
        await self.order(ctx)

    async def order(self, ctx):
        await self.request(ctx, "merchant", "order", {"order_id": "order-1"})

    async def handle_goods(self, ctx, message):
        if not await ctx.recall("closed"):
            await ctx.remember("closed", True)
            await ctx.escrow_release("order-1")

    async def handle_invoice(self, ctx, message):
        if await self.is_unpaid(ctx):
            await ctx.pay(message.sender, 40, "postage")
            await ctx.remember("paid", True)
        await ctx.reply(message, "ack", {})

    async def is_unpaid(self, ctx):
        return not await ctx.recall("paid")


@role("PaysEachCopy")
class PaysEachCopy(Customer):
    async def is_unpaid(self, ctx):
        return True


@role("NeverRetries")
class NeverRetries(Customer):
    async def order(self, ctx):
        await ctx.send("merchant", "order", {"order_id": "order-1"})


@role("TriesThreeTimes")
class TriesThreeTimes(Customer):
    async def order(self, ctx):
        await self.timer_again(ctx, 3)

    async def timer_again(self, ctx, left):
        if left and not await ctx.recall("closed"):
            await ctx.send("merchant", "order", {"order_id": "order-1"})
            await ctx.after(1, "again", left - 1)


@role("RetriesWithNewKey")
class RetriesWithNewKey(Customer):
    async def order(self, ctx):
        await self.timer_again(ctx, None)

    async def timer_again(self, ctx, _):
        if not await ctx.recall("closed"):
            await ctx.send("merchant", "order", {"order_id": ctx.new_id("order")})
            await ctx.after(1, "again")


@role("RefundsOnSilence")
class RefundsOnSilence(Customer):
    async def order(self, ctx):
        await super().order(ctx)
        await ctx.after(10, "give_up")

    async def timer_give_up(self, ctx, _):
        if not await ctx.recall("closed"):
            await ctx.remember("closed", True)
            await ctx.escrow_refund("order-1")


@role("Merchant")
class Merchant(ReliableAgent):
    """Ships each order once, and bills its postage."""

    async def handle_order(self, ctx, message):
        if await self.is_new(ctx, message.body["order_id"]):
            await ctx.note(shipped=message.body["order_id"])
            await self.request(ctx, message.sender, "invoice", {})
        await ctx.reply(message, "goods", {})

    async def is_new(self, ctx, order_id):
        known = await ctx.recall(order_id)
        await ctx.remember(order_id, True)
        return not known


@role("ForgetsInACrash")
class ForgetsInACrash(Merchant):
    def __init__(self):
        self.orders = set()

    async def is_new(self, ctx, order_id):
        known = order_id in self.orders
        self.orders.add(order_id)
        return not known


def at_most_one(events, what):
    if len(events) > 1:
        raise Violation(*events[::-1], expected=f"one {what}", seen=str(len(events)))


@invariant("paid_once")
def paid_once(trace):
    trace.find("escrow_held")
    at_most_one(trace.find("payment_settled"), "payment")


@invariant("shipped_once")
def shipped_once(trace):
    trace.find("escrow_held")
    at_most_one(trace.find("agent_noted"), "shipment")


@invariant("merchant_is_paid", mark="progress")
def merchant_is_paid(trace):
    if not (trace.find("escrow_released") and trace.find("payment_settled")):
        raise Violation(*trace.find("escrow_held"), expected="the price and the postage", seen="less")
