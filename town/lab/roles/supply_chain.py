"""An order, a tender for each part, escrow for each milestone, then assembly."""

from typing import Annotated

from msgspec import Meta

from protocol.records import Json
from town.agents.api import Message, Reject
from town.lab.context import LabContext
from town.lab.faults import Seconds
from town.lab.roles.base import OPENING_S, Cents, ReliableAgent, Settings, Text, Wait, first_time, read

_SUPPLIERS_INVITED = 16


class Customer(ReliableAgent):
    """Puts the price in escrow, orders one product, and pays on delivery."""

    class Config(Settings, kw_only=True):
        product: Text
        price_cents: Cents

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register(["buy"])
        await ctx.after(OPENING_S, "order")

    async def timer_order(self, ctx: LabContext, _: None) -> None:
        product, cents, order_id = ctx.config["product"], ctx.config["price_cents"], f"{ctx.name}/order"
        for maker in await ctx.sample(f"mfg.{product}", 1):
            await ctx.escrow_hold(order_id, maker, cents)
            await ctx.remember("maker", maker)
            await self.request(
                ctx, maker, "order", {"order_id": order_id, "product": product, "cents": cents}
            )

    async def handle_product_delivery(self, ctx: LabContext, message: Message) -> None:
        if message.sender != await ctx.recall("maker"):
            raise Reject("I ordered nothing from the sender")
        if await first_time(ctx, "paid"):
            await ctx.escrow_release(f"{ctx.name}/order")
        await ctx.reply(message, "ack", {})


class Manufacturer(ReliableAgent):
    """Buys each part from the lowest bidder, pays for each on delivery, and assembles when all are in."""

    class Config(Settings, kw_only=True):
        product: Text
        components: Annotated[list[Text], Meta(min_length=1)]
        bid_wait: Wait = 1.0
        assembly_delay: Seconds = 0.5

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register([f"mfg.{ctx.config['product']}"])

    async def handle_order(self, ctx: LabContext, message: Message) -> None:
        order_id = read(message, "order_id", str)
        if await ctx.recall(f"order/{order_id}") is None:
            if await ctx.escrow_for_me(order_id, message.sender) != read(message, "cents", int):
                raise Reject("the escrow does not match")
            components = ctx.config["components"]
            await ctx.remember(f"order/{order_id}", {"customer": message.sender, "missing": len(components)})
            for number, component in enumerate(components, 1):
                await self.tender(
                    ctx,
                    {"task_id": f"{order_id}/part-{number}", "order_id": order_id, "component": component},
                )
        await ctx.reply(message, "ack", {})

    async def tender(self, ctx: LabContext, part: Json) -> None:
        await ctx.announce(
            part["task_id"], {"component": part["component"], "order_id": part["order_id"]}, "lowest"
        )
        for supplier in await ctx.sample(f"supply.{part['component']}", _SUPPLIERS_INVITED):
            await self.request(ctx, supplier, "supply_request", part)
        await ctx.after(ctx.config["bid_wait"], "award", part)

    async def timer_award(self, ctx: LabContext, part: Json) -> None:
        award = await ctx.award(part["task_id"])
        if award is None:
            await ctx.after(ctx.config["bid_wait"], "award", part)
            return
        await ctx.escrow_hold(part["task_id"], award["winner"], award["cents"])
        await ctx.remember(f"part/{award['winner']}/{part['task_id']}", part["order_id"])
        await self.request(ctx, award["winner"], "part_order", part | {"cents": award["cents"]})

    async def handle_part_delivery(self, ctx: LabContext, message: Message) -> None:
        task_id = read(message, "task_id", str)
        order_id = await ctx.recall(f"part/{message.sender}/{task_id}")
        if order_id is None:
            raise Reject("that part is not on order: this is a duplicate")
        await ctx.remember(f"part/{message.sender}/{task_id}", None)
        await ctx.escrow_release(task_id)
        order = await ctx.recall(f"order/{order_id}")
        await ctx.remember(f"order/{order_id}", order | {"missing": order["missing"] - 1})
        if order["missing"] == 1:
            await ctx.after(ctx.config["assembly_delay"], "ship", order_id)

    async def timer_ship(self, ctx: LabContext, order_id: str) -> None:
        customer = (await ctx.recall(f"order/{order_id}"))["customer"]
        await self.request(
            ctx, customer, "product_delivery", {"order_id": order_id, "product": ctx.config["product"]}
        )


class Supplier(ReliableAgent):
    """Bids its price, and delivers against escrow."""

    class Config(Settings, kw_only=True):
        component: Text
        price_cents: Cents

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register([f"supply.{ctx.config['component']}"])

    async def handle_supply_request(self, ctx: LabContext, message: Message) -> None:
        task_id = read(message, "task_id", str)
        if await first_time(ctx, f"bid/{task_id}"):
            await ctx.bid(task_id, ctx.config["price_cents"])
        await ctx.reply(message, "ack", {})

    async def handle_part_order(self, ctx: LabContext, message: Message) -> None:
        task_id = read(message, "task_id", str)
        if not await ctx.recall(f"shipped/{task_id}"):
            if await ctx.escrow_for_me(task_id, message.sender) < ctx.config["price_cents"]:
                raise Reject("the escrow does not cover my price")
            await ctx.remember(f"shipped/{task_id}", True)
        await ctx.reply(message, "part_delivery", {"task_id": task_id, "component": ctx.config["component"]})
