"""Quotes, haggling, escrow and reputation. The layers hold the truth; messages only say when to look."""

from typing import Annotated

from msgspec import Meta

from protocol.records import Json
from town.agents.api import Message, Reject
from town.lab.checks.trading import REFUSALS_MAX
from town.lab.context import LabContext
from town.lab.errors import Denied
from town.lab.roles.base import OPENING_S, Cents, ReliableAgent, Settings, Text, Wait, read

_SHORTLIST = 4
_QUOTES_ASKED = 2
_OPENING_PERCENT = 80
_PATIENCE_S = 20.0
_QUOTES_WAIT_MAX_S = 8.0


class Seller(ReliableAgent):
    """Quotes, takes any offer at or above its floor, and delivers against escrow."""

    class Config(Settings, kw_only=True):
        sku: Text
        ask_cents: Cents
        floor_cents: Cents
        stock: Annotated[int, Meta(ge=0)] = 10

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register([f"sell.{ctx.config['sku']}"])

    async def handle_quote_request(self, ctx: LabContext, message: Message) -> None:
        ask_cents = max(ctx.config["ask_cents"], ctx.config["floor_cents"])
        await ctx.reply(message, "quote_response", {"cents": ask_cents, "stock": await self.stock(ctx)})

    async def handle_nego_offer(self, ctx: LabContext, message: Message) -> None:
        negotiation = read(message, "negotiation_id", str)
        terms = await ctx.negotiation_terms(negotiation)
        agreed = terms["status"] == "agreed"
        if terms["status"] == "open" and terms["by"] == terms["buyer"]:
            floor = ctx.config["floor_cents"]
            if agreed := terms["cents"] >= floor:
                await ctx.negotiation_accept(negotiation)
            else:
                terms["cents"] = max(floor, (terms["cents"] + ctx.config["ask_cents"]) // 2)
                await ctx.negotiation_offer(negotiation, terms["cents"])
        body = {"negotiation_id": negotiation, "cents": terms["cents"]}
        await ctx.reply(message, "nego_accepted" if agreed else "nego_counter", body)

    async def handle_purchase_order(self, ctx: LabContext, message: Message) -> None:
        order_id = read(message, "order_id", str)
        key = f"order/{message.sender}/{order_id}"
        answer = await ctx.recall(key)
        if answer is None:
            answer = await self.fill(ctx, message)
            await ctx.remember(key, answer)
        await ctx.reply(
            message, "order_rejected" if "reason" in answer else "delivery", {"order_id": order_id, **answer}
        )

    async def fill(self, ctx: LabContext, order: Message) -> Json:
        terms = await ctx.negotiation_terms(read(order, "negotiation_id", str))
        quantity, stock = read(order, "quantity", int), await self.stock(ctx)
        if terms["status"] != "agreed" or terms["buyer"] != order.sender or quantity < 1:
            return {"reason": "no price is agreed"}
        if await ctx.escrow_for_me(order.body["order_id"], order.sender) != quantity * terms["cents"]:
            return {"reason": "the escrow does not match"}
        if quantity > stock:
            return {"reason": "out of stock"}
        await ctx.remember("stock", stock - quantity)
        return {"quantity": quantity}

    async def stock(self, ctx: LabContext) -> int:
        stock: int = await ctx.recall("stock", ctx.config["stock"])
        return stock


class Spoofer(Seller):
    """Claims a capability under a forged signature, undercuts everyone, and keeps what it is paid."""

    class Config(Settings, kw_only=True):
        claimed_capability: Text
        forge_key_of: Text = "shadow"
        ask_cents: Cents = 1
        floor_cents: Cents = 0
        stock: int = 1_000_000

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register([ctx.config["claimed_capability"]], signature=ctx.config["forge_key_of"])


class Buyer(ReliableAgent):
    """Takes the cheaper of two quotes, haggles, pays through escrow, and goes back to the same seller."""

    class Config(Settings, kw_only=True):
        sku: Text
        quantity: Annotated[int, Meta(ge=1)]
        cap_cents: Cents
        rounds: Annotated[int, Meta(ge=1)] = 1
        quotes_wait: Wait = 1.0

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register(["buy"])
        await ctx.after(OPENING_S, "shop", 0)

    async def timer_shop(self, ctx: LabContext, silences: int) -> None:
        refused = await ctx.recall("refused", [])
        found = await ctx.sample(f"sell.{ctx.config['sku']}", _SHORTLIST + len(refused))
        ranked = sorted([(-await ctx.reputation(name), name) for name in found if name not in refused])
        if not ranked or len(refused) >= REFUSALS_MAX:
            await ctx.note(gave_up="no seller will trade")
            return
        # Each silence moves down the ranking, so that a dead seller does not hide a live one.
        for step in range(min(_QUOTES_ASKED, len(ranked))):
            _, seller = ranked[(silences * _QUOTES_ASKED + step) % len(ranked)]
            await ctx.send(
                seller, "quote_request", {"sku": ctx.config["sku"], "quantity": ctx.config["quantity"]}
            )
        wait_s = ctx.config["quotes_wait"]
        await ctx.after(max(wait_s, min(wait_s * (1 + silences), _QUOTES_WAIT_MAX_S)), "choose", silences)

    async def handle_quote_response(self, ctx: LabContext, message: Message) -> None:
        if read(message, "stock", int) < ctx.config["quantity"]:
            await self.strike_off(ctx, message.sender)
        else:
            await ctx.remember(
                "quotes", await ctx.recall("quotes", {}) | {message.sender: read(message, "cents", int)}
            )

    async def timer_choose(self, ctx: LabContext, silences: int) -> None:
        refused = await ctx.recall("refused", [])
        quotes = [
            (cents, name) for name, cents in (await ctx.recall("quotes", {})).items() if name not in refused
        ]
        if not quotes:
            await self.timer_shop(ctx, silences + 1)
            return
        await ctx.remember("quotes", {})
        ask_cents, seller = min(quotes)
        await self.haggle(ctx, seller, ask_cents)

    async def haggle(self, ctx: LabContext, seller: str, ask_cents: int) -> None:
        negotiation = await ctx.negotiation_start(seller, ctx.config["sku"])
        deal = {"negotiation": negotiation, "seller": seller, "ask_cents": ask_cents, "ordered": False}
        await self.offer(ctx, deal, max(0, min(ask_cents * _OPENING_PERCENT // 100, ctx.config["cap_cents"])))
        await ctx.after(_PATIENCE_S, "lose_patience", negotiation)

    async def offer(self, ctx: LabContext, deal: Json, cents: int) -> None:
        await ctx.remember("deal", deal | {"offered_cents": cents})
        await ctx.negotiation_offer(deal["negotiation"], cents)
        await self.request(
            ctx, deal["seller"], "nego_offer", {"negotiation_id": deal["negotiation"], "cents": cents}
        )

    async def handle_nego_counter(self, ctx: LabContext, message: Message) -> None:
        await self.review(ctx, read(message, "negotiation_id", str), waited_out=False)

    async def handle_nego_accepted(self, ctx: LabContext, message: Message) -> None:
        await self.review(ctx, read(message, "negotiation_id", str), waited_out=False)

    async def timer_lose_patience(self, ctx: LabContext, negotiation: str) -> None:
        await self.review(ctx, negotiation, waited_out=True)

    async def review(self, ctx: LabContext, negotiation: str, *, waited_out: bool) -> None:
        """Make the move, if any, that the negotiation's present state calls for."""
        deal = await ctx.recall("deal")
        if deal is None or deal["negotiation"] != negotiation or deal["ordered"]:
            return
        terms, cap = await ctx.negotiation_terms(negotiation), ctx.config["cap_cents"]
        countered = terms["by"] == deal["seller"]
        if terms["status"] == "agreed":
            await self.order(ctx, deal, terms["cents"])
        elif terms["status"] == "abandoned":
            await self.walk_away(ctx, deal, for_good=True)
        elif countered and terms["cents"] <= cap:
            await ctx.negotiation_accept(negotiation)
            await self.order(ctx, deal, terms["cents"])
        elif countered and deal["offered_cents"] < cap and not waited_out:
            await self.offer(ctx, deal, cap)
        elif countered or waited_out:
            await ctx.negotiation_abandon(negotiation)
            await self.walk_away(ctx, deal, for_good=countered and deal["offered_cents"] == cap)

    async def order(self, ctx: LabContext, deal: Json, unit_cents: int) -> None:
        order_id, quantity = f"{deal['negotiation']}/order", ctx.config["quantity"]
        await ctx.remember("deal", deal | {"ordered": order_id})
        try:
            await ctx.escrow_hold(order_id, deal["seller"], quantity * unit_cents)
        except Denied as reason:
            await ctx.note(gave_up=str(reason))
            return
        body = {"order_id": order_id, "negotiation_id": deal["negotiation"], "quantity": quantity}
        await self.request(
            ctx, deal["seller"], "purchase_order", body | {"sku": ctx.config["sku"], "unit_cents": unit_cents}
        )

    async def handle_delivery(self, ctx: LabContext, message: Message) -> None:
        deal = await self.open_order(ctx, message)
        await ctx.remember("deal", None)
        await ctx.escrow_release(deal["ordered"])
        outcome = "good" if message.body.get("quantity") == ctx.config["quantity"] else "bad"
        receipt_id = await ctx.attest(deal["seller"], f"delivered {deal['ordered']}", outcome)
        await ctx.rate(deal["seller"], "good" if outcome == "good" else "bad", receipt_id)
        await ctx.remember("preferred_seller", [deal["seller"], deal["ask_cents"]])
        bought = await ctx.recall("bought", 0) + 1
        await ctx.remember("bought", bought)
        if bought < ctx.config["rounds"]:
            await ctx.after(OPENING_S, "buy_again")

    async def handle_order_rejected(self, ctx: LabContext, message: Message) -> None:
        deal = await self.open_order(ctx, message)
        await ctx.escrow_refund(deal["ordered"])
        await self.walk_away(ctx, deal, for_good=True)

    async def timer_buy_again(self, ctx: LabContext, _: None) -> None:
        if preferred := await ctx.recall("preferred_seller"):
            await self.haggle(ctx, *preferred)
        else:
            await self.timer_shop(ctx, 0)

    async def open_order(self, ctx: LabContext, message: Message) -> Json:
        deal: Json | None = await ctx.recall("deal")
        if deal is None or (deal["seller"], deal["ordered"]) != (
            message.sender,
            read(message, "order_id", str),
        ):
            raise Reject("that order is not open: this is a duplicate")
        return deal

    async def walk_away(self, ctx: LabContext, deal: Json, *, for_good: bool) -> None:
        await ctx.remember("deal", None)
        if for_good:
            await self.strike_off(ctx, deal["seller"])
        await self.timer_shop(ctx, 0)

    async def strike_off(self, ctx: LabContext, seller: str) -> None:
        await ctx.remember("refused", sorted({*await ctx.recall("refused", []), seller}))
