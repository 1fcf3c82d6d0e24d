"""A daemon in this process with one quote run, whose seats the test fills."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

from actors import open_background
from protocol import mailbox as m
from protocol.operations import runs
from town.agents.clients import Client, Keys, connect
from town.agents.ticket import Ticket
from town.base.serving.hosting import listen, serve_app
from town.server.app import build_app
from town.service.assembly import admin_token, assemble
from town.service.settings import Settings

ORDER = {"sku": "widget", "quantity": 2, "unit_price_cents": 1995}
PROFILE = {
    "name": "quote",
    "task": ORDER | {"expected_total_cents": 3990},
    "roles": {"buyer": "buyer", "seller": "seller"},
    "capabilities": {"seller": ["quote.read"]},
    "lease_seconds": 600,
}


@dataclass
class Run:
    tickets: dict
    admin: Client

    def connect(self, name):
        return connect(self.tickets[name].url, Keys(self.tickets[name].run_id))

    async def events(self, kind):
        return [
            event for event in (await self.admin.call(runs.EVENTS, m.Page())).events if event.kind == kind
        ]

    async def notes(self, name):
        return [event.detail["note"] for event in await self.events("ack_recorded") if event.observer == name]

    async def send_request(self):
        async with self.connect("buyer") as buyer:
            await buyer.join(self.tickets["buyer"].join_request())
            await buyer.call(runs.SEND, m.Send("q-1", "seller", "quote_request", ORDER))


@asynccontextmanager
async def open_run(folder, **changes):
    listener = listen("127.0.0.1", 0)
    async with assemble(Settings(), runs_tasks=False) as services, open_background() as nursery:
        await nursery.start(serve_app, build_app(services.dispatcher), listener)
        async with connect(listener.url, Keys(admin_token=admin_token()), "http") as admin:
            created = await admin.call(runs.CREATE_RUN, m.CreateRun(PROFILE | changes))
        tickets = {
            name: Ticket(listener.url, created.run_id, name, folder / name, token)
            for name, token in created.join_tokens.items()
        }
        async with connect(listener.url, Keys(created.run_id, admin_token()), "http") as admin:
            yield Run(tickets, admin)
