"""Nodes in this process, each with a connection of its own to the store, and a small machine for them."""

from contextlib import asynccontextmanager

import trio
from msgspec import Struct

from actors import open_supervisor
from protocol.operations import Nothing, Operation
from town.coordinator.machine import Machine, Wait, handles
from town.coordinator.scopes import Scopes
from town.coordinator.stores import open_store


class Notes(Struct):
    texts: list[str] = []
    lengths: dict[str, int] = {}
    seen: set[str] = set()


class Note(Struct, array_like=True, tag="note"):
    text: str

    def apply(self, state, at):
        state.texts.append(self.text)
        state.lengths[self.text] = len(self.text)
        state.seen.add(self.text)


class Add(Struct):
    texts: list[str]


ADD = Operation("add", "", Add, int)
TEXTS = Operation("texts", "", Nothing, list[str])
FIRST = Operation("first", "", Nothing, str, waits=True)
NOW = Operation("now", "", Nothing, float)


class Notebook(Machine[Notes]):
    kind = "notebook"
    state_type = Notes
    fact_type = Note

    @handles(ADD)
    def add(self, _caller, request):
        for text in request.texts:
            self.record(Note(text))
        self.woken.add("first")
        return len(self.state.texts)

    @handles(TEXTS)
    def texts(self, _caller, _request):
        return self.state.texts

    @handles(FIRST)
    def first(self, _caller, _request):
        return self.state.texts[0] if self.state.texts else Wait("first")

    @handles(NOW)
    def tell_time(self, _caller, _request):
        return self.now


class Scratchpad(Notebook):
    keeps_history = False


class Node(Scopes):
    async def add(self, *texts, machine=Notebook, name="a"):
        return await self.call(machine, name, ADD, Add(list(texts)))

    async def ask(self, operation, machine=Notebook, name="a"):
        return await self.call(machine, name, operation, Nothing())


@asynccontextmanager
async def open_node(address):
    async with open_store(address) as store, open_supervisor() as supervisor:
        yield Node(store, supervisor)


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.005)
