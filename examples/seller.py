"""A whole seller. Town's host does the claiming, journalling and acknowledging."""

from town import Agent, Context, Message, run_agent


class Seller(Agent):
    async def handle_quote_request(self, ctx: Context, message: Message) -> None:
        total = message.body["quantity"] * message.body["unit_price_cents"]
        await ctx.reply(message, "quote_response", {"total_cents": total})


if __name__ == "__main__":
    run_agent(Seller)
