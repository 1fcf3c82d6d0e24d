"""The Track's stock buyer and seller."""

from town.agents.api import Agent, Context, Message, Reject


class Buyer(Agent):
    """Sends the profile's request to the seller, and takes its responses."""

    async def on_start(self, ctx: Context) -> None:
        request = ctx.config["request"]
        await ctx.send(ctx.config["seller"], request["kind"], request["body"], message_id="q-1")

    async def on_message(self, ctx: Context, message: Message) -> None:
        if message.kind != ctx.config["response_kind"]:
            raise Reject("this is not the response that was asked for")
        if "expected_total_cents" in ctx.config:
            total, expected = message.body.get("total_cents"), ctx.config["expected_total_cents"]
            await ctx.note(correct=total == expected, total_cents=total, expected_total_cents=expected)


class Seller(Agent):
    """Quotes quantity times price, or gives the profile's example response."""

    async def on_message(self, ctx: Context, message: Message) -> None:
        if message.kind != ctx.config["request"]["kind"]:
            raise Reject("this seller does not handle that kind of message")
        example = ctx.config.get("example")
        body = {"request_id": message.id, **(_quote(message) if example is None else example)}
        response_id = f"r-{message.id.removeprefix('q-')}"
        await ctx.send(message.sender, ctx.config["response_kind"], body, message_id=response_id)


def _quote(request: Message) -> dict[str, object]:
    quantity, price = request.body.get("quantity"), request.body.get("unit_price_cents")
    if type(quantity) is not int or type(price) is not int:
        raise Reject("quantity and unit_price_cents must be whole numbers")
    return {"sku": request.body.get("sku"), "quantity": quantity, "total_cents": quantity * price}
