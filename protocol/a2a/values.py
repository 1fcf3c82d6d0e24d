"""What A2A peers exchange, in a form that belongs to neither version."""

from typing import Any, Literal

from msgspec import UNSET, Struct

from protocol.records import Json

Version = Literal["1.0", "0.3"]
VERSIONS: tuple[Version, ...] = ("1.0", "0.3")
"""The preferred one comes first."""
VERSION_HEADER = "A2A-Version"

State = Literal[
    "submitted",
    "working",
    "input-required",
    "auth-required",
    "completed",
    "failed",
    "canceled",
    "rejected",
    "unknown",
]
RUNNING: tuple[State, ...] = ("submitted", "working")


class Part(Struct, frozen=True, omit_defaults=True):
    """Text, JSON data or a file. A file has version 1.0's keys: `raw` or `url`, `filename`, `mediaType`."""

    text: str | None = None
    data: Any = UNSET
    file: Json | None = None


class Message(Struct, frozen=True):
    id: str
    parts: list[Part]
    role: Literal["user", "agent"] = "user"
    context_id: str = ""
    task_id: str = ""


class Artifact(Struct, frozen=True):
    id: str
    parts: list[Part]


class Status(Struct, frozen=True):
    state: State
    message: Message | None = None
    timestamp: str = ""


class Task(Struct, frozen=True):
    id: str
    context_id: str
    status: Status
    artifacts: list[Artifact] = []
    history: list[Message] = []

    @property
    def running(self) -> bool:
        return self.status.state in RUNNING


class StatusUpdate(Struct, frozen=True):
    task_id: str
    context_id: str
    status: Status


class ArtifactUpdate(Struct, frozen=True):
    task_id: str
    context_id: str
    artifact: Artifact
    append: bool = False


class TaskPage(Struct, frozen=True):
    tasks: list[Task]
    next_token: str
    total: int


Answer = Task | Message
Update = Task | Message | StatusUpdate | ArtifactUpdate


def output_of(answer: Answer) -> list[Part]:
    """What the agent produced: its artifacts or, with none, the last thing that it said."""
    if isinstance(answer, Message):
        return answer.parts
    if parts := [part for artifact in answer.artifacts for part in artifact.parts]:
        return parts
    said = [message for message in answer.history if message.role == "agent"]
    last = answer.status.message or (said[-1] if said else None)
    return last.parts if last else []
