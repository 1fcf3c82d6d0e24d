"""A sealed-bid auction."""

from typing import Any

from town.agents.api import Message, Reject
from town.lab.context import LabContext
from town.lab.faults import Seconds
from town.lab.roles.base import OPENING_S, Cents, ReliableAgent, Settings, Text, Wait, first_time, read


class Auctioneer(ReliableAgent):
    """Sells one item to the highest bid in by the close. With no bid yet, it extends the auction."""

    class Config(Settings, kw_only=True):
        item: Text
        close_after: Wait = 3.0

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register(["auction.host"])
        await ctx.after(OPENING_S, "open")

    async def timer_open(self, ctx: LabContext, _: None) -> None:
        lot = {"item": ctx.config["item"]}
        await ctx.announce(_task(ctx), lot, "highest")
        for bidder in await ctx.find("auction.bid"):
            await self.request(ctx, bidder, "auction_open", lot | {"task_id": _task(ctx)})
        await ctx.after(ctx.config["close_after"], "close")

    async def handle_auction_bid(self, ctx: LabContext, message: Message) -> None:
        await ctx.bid(_task(ctx), read(message, "cents", int), bidder=message.sender)
        await ctx.reply(message, "ack", {})

    async def timer_close(self, ctx: LabContext, _: None) -> None:
        award = await ctx.award(_task(ctx))
        if award is None:
            await ctx.after(ctx.config["close_after"], "close")
            return
        await ctx.remember("award", award)
        for bidder in await ctx.find("auction.bid"):
            kind = "auction_won" if bidder == award["winner"] else "auction_result"
            await self.request(ctx, bidder, kind, award | {"task_id": _task(ctx)})

    async def handle_auction_payment(self, ctx: LabContext, message: Message) -> None:
        award = await ctx.recall("award")
        if not award or award["winner"] != message.sender:
            raise Reject("the sender has not won")
        if await ctx.balance() < ctx.config["balance_cents"] + award["cents"]:
            raise Reject("the money has not arrived")
        if await first_time(ctx, "delivered"):
            await self.request(
                ctx, message.sender, "item_delivery", {"item": ctx.config["item"], "task_id": _task(ctx)}
            )


class Bidder(ReliableAgent):
    """Bids its valuation once, and pays once if it wins."""

    class Config(Settings, kw_only=True):
        valuation_cents: Cents
        bid_delay: Seconds = 1.0

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register(["auction.bid"])

    async def handle_auction_open(self, ctx: LabContext, message: Message) -> None:
        task_id = read(message, "task_id", str)
        if await first_time(ctx, f"invited/{message.sender}/{task_id}"):
            await ctx.after(ctx.config["bid_delay"], "bid", [message.sender, task_id])
        await ctx.reply(message, "ack", {})

    async def timer_bid(self, ctx: LabContext, auction: list[Any]) -> None:
        auctioneer, task_id = auction
        await self.request(
            ctx, auctioneer, "auction_bid", {"task_id": task_id, "cents": ctx.config["valuation_cents"]}
        )

    async def handle_auction_won(self, ctx: LabContext, message: Message) -> None:
        task_id, cents = read(message, "task_id", str), read(message, "cents", int)
        if cents > ctx.config["valuation_cents"] or not await ctx.recall(
            f"invited/{message.sender}/{task_id}"
        ):
            raise Reject("I made no such bid")
        if not await ctx.recall(f"paid/{task_id}"):
            await ctx.pay(message.sender, cents, task_id)
            await ctx.remember(f"paid/{task_id}", True)
        await ctx.reply(message, "auction_payment", {"task_id": task_id, "cents": cents})

    async def handle_auction_result(self, ctx: LabContext, message: Message) -> None:
        await ctx.reply(message, "ack", {})

    async def handle_item_delivery(self, ctx: LabContext, message: Message) -> None:
        await ctx.reply(message, "ack", {})


def _task(ctx: LabContext) -> str:
    return f"{ctx.name}/auction"
