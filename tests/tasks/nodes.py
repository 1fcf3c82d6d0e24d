"""Daemons in the test's own process, on real stores and sockets."""

from collections import Counter
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest
import trio

from actors import open_background
from protocol.access import IssueKey, Principal
from protocol.envelopes import Reply
from protocol.operations import admin
from protocol.refusals import Refused
from town.agents.clients.tasks import TaskClient
from town.base.serving.hosting import listen
from town.coordinator.machine import Wait
from town.coordinator.pools.calls import Member
from town.server.daemon import serve_services, tls_context
from town.service.assembly import assemble
from town.service.dispatcher import Caller
from town.service.settings import Settings
from town.tasks.limits import TenantLimits
from town.tasks.sandbox.run import FetchError

ADMIN_TOKEN = "an-admin-token-for-tests"
OPERATOR = Caller(principal=Principal("test", "admin"))
LOAD = "fn get(uri):\n  X found = load(uri)\n  D found.n"
ADD = "fn add(a, b):\n  D a + b"
SPIN = "fn spin():\n  for a in range(100000):\n    for b in range(100000):\n      Q c = a * b\n  D 0"


class Fetcher:
    """Gives `{"n": len(uri)}` or what is in `values`, once `gate` is set, and counts."""

    def __init__(self):
        self.calls = Counter()
        self.values = {}
        self.gate = trio.Event()
        self.gate.set()

    async def __call__(self, uri, fresh):
        self.calls[uri] += 1
        await self.gate.wait()
        if uri == "missing":
            raise FetchError("it is missing")
        if isinstance(value := self.values.get(uri, {"n": len(uri), "conf": 7}), Exception):
            raise value
        return value


class Direct:
    def __init__(self, dispatcher, key):
        self.dispatcher, self.key = dispatcher, key

    async def call(self, operation, request):
        return await self.dispatcher.call(Caller(bearer=self.key), operation, request)


class Node:
    def __init__(self, services, nursery):
        self.services, self.dispatcher, self._nursery = services, services.dispatcher, nursery

    async def issue(self, role="agent", owner="someone"):
        return await self.dispatcher.call(OPERATOR, admin.ISSUE_KEY, IssueKey(owner, role))

    async def tenant(self, key=None, owner="someone"):
        """A client with no wire. Its key is `.client.key`."""
        return TaskClient(Direct(self.dispatcher, key or (await self.issue(owner=owner)).key))

    async def listen(self):
        listener = listen("127.0.0.1", 0, tls_context(self.services.settings))
        await self._nursery.start(serve_services, self.services, listener)
        return listener.url


@asynccontextmanager
async def open_node(fetch=None, *, runs_tasks=True, limits=None, **settings):
    """Nodes of one test share the store under its `TOWN_HOME`."""
    settings = Settings(admin_token=ADMIN_TOKEN, workers=1, limits=TenantLimits(**limits or {}), **settings)
    async with assemble(settings, runs_tasks=runs_tasks) as services, open_background() as nursery:
        if fetch is not None:
            services.engine.shop.sandbox.fetch = fetch
        yield Node(services, nursery)


def ask(machine, operation, request, identity="key", at=None):
    """One call to a pool's machine, with no shard. Every identity has the same owner."""
    machine.now = machine.now if at is None else at
    machine.on_time()
    answer = machine.handle(str(Member(identity, "someone")), call := operation.call(request))
    return answer if isinstance(answer, Wait) else operation.answer(Reply.of(call, answer))


def web(url, key=None, **options):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, trust_env=False, **options)


@contextmanager
def refused(code):
    with pytest.raises(Refused) as caught:
        yield caught
    assert caught.value.code == code, caught.value


async def gather(calls):
    """Await them all at once. Each gives its result or its refusal."""
    calls = list(calls)
    outcomes = [None] * len(calls)

    async def keep(index, call):
        try:
            outcomes[index] = await call
        except Refused as refusal:
            outcomes[index] = refusal

    async with trio.open_nursery() as nursery:
        for index, call in enumerate(calls):
            nursery.start_soon(keep, index, call)
    return outcomes


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.005)
