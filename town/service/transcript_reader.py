"""Reading a caller's transcript: a small one on a thread, and a large one in a process of its own.

Parsing holds the interpreter's lock, so on a thread a large transcript would pause every caller. Either way
the outcome is lines of JSON: the answer, and then the facts to keep, in parts that a shard takes quickly.
"""

import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import msgspec
import trio
from msgspec import Raw, Struct

from protocol import tasks as t
from protocol.envelopes import encode
from protocol.records import Json
from protocol.refusals import Refused
from protocol.transcripts import (
    Admission,
    Facts,
    Policy,
    TranscriptError,
    TranscriptRefused,
    estimate_savings,
    read_transcript,
    verify,
)
from town.coordinator.admissions import Offer, stored_size

Job = Literal["verify", "savings", "admit"]

_ON_A_THREAD_BYTES_MAX = 256 << 10
_PROCESSES_MAX = 2
_MEMORY_BYTES_MAX = 4 << 30
_PART_FACTS_MAX = 4096
_PART_BYTES = 2 << 20


class _Outcome(Struct):
    answer: Raw = Raw(b"null")
    sizes: list[int] = []
    refusal: Json | None = None


class Reading(Struct):
    answer: Raw
    """For `admit`, an `Admitted` that names what was doubtful or left out."""
    sizes: list[int]
    """What each part counts for in a quota."""
    parts: list[bytes]

    def offers(self) -> Iterator[Offer]:
        return (msgspec.json.decode(part, type=Offer) for part in self.parts)


class TranscriptReader:
    def __init__(self) -> None:
        self._processes = trio.CapacityLimiter(_PROCESSES_MAX)

    async def read(self, job: Job, document: Raw, policy: Policy | None = None) -> Reading:
        """Raises `Refused`."""
        if len(document) <= _ON_A_THREAD_BYTES_MAX:
            first, *parts = await trio.to_thread.run_sync(_examine, job, policy, bytes(document))
        else:
            async with self._processes:
                done = await trio.run_process(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=b"".join([encode((job, policy)), b"\n", document]),
                    capture_stdout=True,
                    env={"PYTHONPATH": os.pathsep.join(sys.path)},
                    start_new_session=True,  # Ctrl-C is for the daemon, which lets this finish.
                )
            first, *parts = done.stdout.split(b"\n")
        outcome = msgspec.json.decode(first, type=_Outcome)
        if outcome.refusal is not None:
            raise Refused.from_error(outcome.refusal)
        return Reading(outcome.answer, outcome.sizes, parts)


def _examine(job: Job, policy: Policy | None, document: bytes) -> list[bytes]:
    try:
        transcript = read_transcript(document)
        if job != "admit":
            answer = verify(transcript, policy) if job == "verify" else estimate_savings(transcript)
            return [encode(_Outcome(Raw(encode(answer))))]
        checked = Facts().admit(transcript, policy)
        report = t.Admitted(0, [], checked.unsigned, checked.unverifiable, checked.expired)
        parts = list(_parts_of(checked))
        sizes = [stored_size(part.facts, part.lines) for part in parts]
        return [encode(_Outcome(Raw(encode(report)), sizes)), *map(encode, parts)]
    except TranscriptError as error:
        code = "transcript_refused" if isinstance(error, TranscriptRefused) else "invalid_transcript"
        refusal = Refused(code, f"{str(error)[0].upper()}{str(error)[1:]}.")
    except MemoryError:
        refusal = Refused("too_large", "The transcript holds too many values to read. Send it in parts.")
    return [encode(_Outcome(refusal=refusal.error()))]


def _parts_of(checked: Admission) -> Iterator[Offer]:
    part, size = Offer([], checked.lines), 0
    for fact in checked.facts:
        if size > _PART_BYTES or len(part.facts) == _PART_FACTS_MAX:
            yield part
            part, size = Offer([], []), 0
        part.facts.append(fact)
        size += len(fact.json)
    yield part


if __name__ == "__main__":
    with suppress(
        ValueError, OSError
    ):  # macOS refuses this limit, and so does a process that has a lower one.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES_MAX, _MEMORY_BYTES_MAX))
    asked = msgspec.json.decode(sys.stdin.buffer.readline(), type=tuple[Job, Policy | None])
    sys.stdout.buffer.write(b"\n".join(_examine(*asked, sys.stdin.buffer.read())))
