"""The reference seller, broken on purpose. Each defect fails one stage of the Path and no other."""

import itertools
import uuid
from collections import Counter
from collections.abc import AsyncIterator

import trio
from msgspec.structs import replace
from quart_trio import QuartTrio

from actors import open_background
from protocol.a2a.rpc import METHODS, Code, RpcError
from protocol.a2a.values import Message, Status, Task
from protocol.canonical import fingerprint
from protocol.records import Json
from town.base.serving.hosting import Listener, serve_app
from town.server.a2a.endpoint import Endpoint
from town.server.a2a.seller import Seller
from town.server.a2a.tasks import Job, TaskBoard


class WrongTotal(Seller):
    def quote(self, order: Json) -> Json:
        quote = super().quote(order)
        return quote | {"total_cents": quote["total_cents"] + 100}


class WrongItem(Seller):
    def quote(self, order: Json) -> Json:
        return super().quote(order) | {"color": "red", "total_cents": 3000}


class DuplicateFulfillment(Seller):
    def __init__(self) -> None:
        self._fulfilled = Counter[str]()

    def quote(self, order: Json) -> Json:
        self._fulfilled[key := fingerprint(order)] += 1
        count = self._fulfilled[key]
        return super().quote(order) | ({"fulfillment_number": count} if count > 1 else {})


class Crosstalk(Seller):
    async def answer_enquiry(self, enquiry: str) -> str:
        self._current = enquiry
        return (await super().answer_enquiry(enquiry)).replace(enquiry, self._current)


class NoDeduplication(TaskBoard):
    def start(self, caller: str, message: Message) -> Job:
        return super().start(caller, replace(message, id=str(uuid.uuid4())))


class StuckOnDisconnect(TaskBoard):
    async def wait(self, job: Job) -> Task:
        try:
            return await super().wait(job)
        except trio.Cancelled:
            job.scope.cancel()
            raise


class IgnoresCancel(TaskBoard):
    def cancel(self, job: Job) -> Task:
        return replace(job.task, status=Status("canceled"))


class BreaksAfterCancel(TaskBoard):
    _broken = False

    def cancel(self, job: Job) -> Task:
        self._broken = True
        return super().cancel(job)

    def start(self, caller: str, message: Message) -> Job:
        if self._broken:
            raise RpcError(Code.INTERNAL_ERROR, "The worker was cancelled.")
        return super().start(caller, message)


class CardDrift(Endpoint):
    _revisions = itertools.count(1)

    def card(self, url: str, *, with_old_fields: bool) -> Json:
        return super().card(url, with_old_fields=with_old_fields) | {"revision": next(self._revisions)}


class WrongAddress(Endpoint):
    def card(self, url: str, *, with_old_fields: bool) -> Json:
        return super().card(f"{url}moved", with_old_fields=with_old_fields)


class FalseVersion(Endpoint):
    async def answer(self, caller: str, call: Json) -> Json | AsyncIterator[Json]:
        if call["method"] in METHODS["0.3"].values():
            raise RpcError(Code.METHOD_NOT_FOUND, "There is no such method.")
        return await super().answer(caller, call)


class Died(Exception):
    """The seller has stopped, as its defect has it."""


class DiesOnBadRequest(Endpoint):
    def __init__(self, board: TaskBoard, dead: trio.Event) -> None:
        super().__init__(board)
        self._dead = dead

    async def answer(self, caller: str, call: Json) -> Json | AsyncIterator[Json]:
        try:
            return await super().answer(caller, call)
        except RpcError as error:
            if error.code == Code.INVALID_PARAMS:
                self._dead.set()
                await trio.sleep_forever()
            raise


_SELLERS: dict[str | None, type[Seller]] = {
    "wrong_total": WrongTotal,
    "wrong_item": WrongItem,
    "duplicate_fulfillment": DuplicateFulfillment,
    "crosstalk": Crosstalk,
}
_BOARDS: dict[str | None, type[TaskBoard]] = {
    "no_deduplication": NoDeduplication,
    "stuck_on_disconnect": StuckOnDisconnect,
    "ignores_cancel": IgnoresCancel,
    "breaks_after_cancel": BreaksAfterCancel,
}
_ENDPOINTS: dict[str | None, type[Endpoint]] = {
    "card_drift": CardDrift,
    "wrong_address": WrongAddress,
    "false_version": FalseVersion,
}


async def serve_seller(listener: Listener, defect: str | None = None) -> None:
    """Serve until cancelled. With the defect `dies_on_bad_request`, raises `Died`."""
    app, dead = QuartTrio(__name__, static_folder=None), trio.Event()
    async with open_background() as nursery:
        board = _BOARDS.get(defect, TaskBoard)(_SELLERS.get(defect, Seller)(), nursery)
        if defect == "dies_on_bad_request":
            app.register_blueprint(DiesOnBadRequest(board, dead).blueprint())
        else:
            app.register_blueprint(_ENDPOINTS.get(defect, Endpoint)(board).blueprint())
        nursery.start_soon(serve_app, app, listener)
        await dead.wait()
    raise Died
