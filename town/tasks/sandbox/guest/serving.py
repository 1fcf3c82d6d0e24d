"""A worker's loop. A run that needs a fact is set aside as a greenlet, so a slow fetch holds up nobody."""

import gc
import socket
from collections.abc import Callable
from time import monotonic
from typing import Any, Literal

import msgspec
from greenlet import getcurrent, greenlet

from protocol.atl import AtlError, FetchFailed, Finished, Interpreter, Limits, Packed, check
from protocol.atl.errors import OUT_OF_MEMORY
from town.tasks.sandbox.messages import (
    Answer,
    Batch,
    Call,
    Defined,
    Done,
    Need,
    Reply,
    Start,
    Stipulated,
    Update,
    Yielded,
    encode,
)

_decode_batch = msgspec.json.Decoder(Batch).decode
_decode_call = msgspec.json.Decoder(Call).decode
_decode_packed = msgspec.json.Decoder(Packed | None).decode


class Replica:
    """One agent, as far as this worker knows it."""

    def __init__(self, ask: Callable[[Need], Answer], send: Callable[[Reply], None], limits: Limits) -> None:
        self._ask, self._send, self._limits = ask, send, limits
        self._may_recall = False
        self.interpreter = Interpreter(
            self._fetch,
            refetch=lambda uris: self._fetch(uris, "refetch"),
            recall=self._recall,
            on_fact=self._announce,
            limits=limits,
        )

    def run(self, step: Start) -> Done:
        self._may_recall = step.may_recall
        call, before = _decode_call(step.call), self.interpreter.checkpoint()
        try:
            return self._run(call)
        except AtlError as error:
            done = Done.failed(error)
        except MemoryError:
            raise
        except Exception as error:  # A worker has no other way to tell anyone.
            message = f"the interpreter failed with {error!r:.200}"
            done = Done.failed(AtlError("runtime", message, "This is a bug in Town. Please report it."))
        if call.authored:
            self.interpreter.rollback(before)
        return done

    def _run(self, call: Call) -> Done:
        if call.source is not None:
            if call.fn is None:
                check(call.source, self._limits)
            before = self.interpreter.checkpoint()
            program = self.interpreter.define(call.source)
            if self.interpreter.checkpoint() != before:
                self._send(Defined(tuple(program.functions)))
            if call.fn is None:
                functions = {name: list(each.parameters) for name, each in program.functions.items()}
                return Done(_raw({"functions": functions}), "x", [])
        result = self.interpreter.call(call.fn or "", call.args)
        return Done(_raw(result.value), result.conf, result.trace, reused=result.reused)

    def _fetch(self, uris: list[str], how: Literal["load", "refetch"] = "load") -> dict[str, Any]:
        answer = self._ask(Need(how, uris))
        return answer.exhibits | {uri: FetchFailed(reason) for uri, reason in answer.failures.items()}

    def _recall(self, name: str) -> Finished | None:
        if not (self._may_recall and (held := self._ask(Need("recall", [name])).stipulation)):
            return None
        return Finished("stipulation", name, msgspec.json.decode(held.value), _decode_packed(held.packed))

    def _announce(self, fact: Finished) -> None:
        if fact.kind == "stipulation":  # The exhibits came from the other side.
            self._send(Stipulated(fact.name, _raw(fact.value), _raw(fact.packed)))


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(encode(value))


class Server:
    def __init__(self, connection: socket.socket, limits: Limits) -> None:
        self._connection = connection
        self._limits = limits
        self._replicas: dict[int, Replica] = {}
        self._suspended: dict[int, greenlet] = {}
        self._agent = 0
        self._main = getcurrent()
        self._spare: greenlet | None = None

    def serve(self) -> None:
        """Say that this worker is ready, then work until the other side hangs up."""
        self._connection.sendall(b"\n")
        for line in self._connection.makefile("rb"):
            self._take(_decode_batch(line))

    def _take(self, batch: Batch) -> None:
        for agent in batch.dropped:
            self._suspended.pop(agent).throw()
        if batch.forget_replicas:
            self._replicas.clear()
            gc.collect()
        for update in batch.updates:
            self._update(update)
        for index, step in enumerate(batch.steps):
            if index and monotonic() > batch.until_s:
                self._send(Yielded(batch.number))
                return
            self._agent = step.agent
            if isinstance(step, Answer):
                self._suspended.pop(step.agent).switch(step)
            elif step.agent not in self._suspended:
                runner, self._spare = self._spare or greenlet(self._run), None
                runner.switch(step)

    def _update(self, update: Update) -> None:
        if update.afresh:
            self._replicas[update.agent] = Replica(self._ask, self._send, self._limits)
        sources = {name: program.source for program in update.programs for name in program.functions}
        self._replicas[update.agent].interpreter.restore(sources)

    def _run(self, step: Start) -> None:
        while True:
            try:
                done = self._replicas[step.agent].run(step)
            except MemoryError:
                done = Done.failed(AtlError("limit", OUT_OF_MEMORY))
            self._send(done)
            del done
            self._spare = getcurrent()
            step = self._main.switch()

    def _ask(self, need: Need) -> Answer:
        self._send(need)
        self._suspended[self._agent] = getcurrent()
        answer: Answer = self._main.switch()
        return answer

    def _send(self, reply: Reply) -> None:
        # Each reply leaves at once: the next instruction may be the one that never ends.
        self._connection.sendall(encode(reply) + b"\n")
