"""The ring's one role, as a Lab plugin."""

from town import Agent, Context, Message
from town.lab import role


@role("relay")
class Relay(Agent):
    async def on_start(self, ctx: Context) -> None:
        self.next = f"node-{int(ctx.name.removeprefix('node-')) % ctx.config['size'] + 1}"
        await ctx.send(self.next, "token", {"left": ctx.config["hops"] - 1})

    async def handle_token(self, ctx: Context, message: Message) -> None:
        if left := message.body["left"]:
            await ctx.send(self.next, "token", {"left": left - 1})
