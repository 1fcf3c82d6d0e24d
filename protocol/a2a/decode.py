"""Reading values in either version: wrapped or bare, with `kind` or without, unknown fields ignored."""

from typing import Any, TypeVar, get_args

from protocol.a2a.encode import OLD_FILE_KEYS
from protocol.a2a.values import (
    Answer,
    Artifact,
    ArtifactUpdate,
    Message,
    Part,
    State,
    Status,
    StatusUpdate,
    Task,
    TaskPage,
    Update,
)
from protocol.records import Json

T = TypeVar("T")

_STATES: dict[str, State] = {state: state for state in get_args(State)} | {"cancelled": "canceled"}
_WRAPPERS = ("task", "message", "statusUpdate", "artifactUpdate")
_TYPE_WORDS = {str: "text", list: "a list", dict: "an object", bool: "true or false", int: "a whole number"}


class WireError(ValueError):
    """Its text names the field at fault, and quotes nothing that the peer sent."""


def field(value: Any, name: str, default: T) -> T:
    """A field of the default's type. One that is absent or null gives the default."""
    if not isinstance(value, dict):
        raise WireError(f"the value that should hold {name} is not an object")
    found = value.get(name)
    if found is None:
        return default
    if type(found) is not type(default):
        raise WireError(f"{name} is not {_TYPE_WORDS[type(default)]}")
    return found


def decode_update(value: Any) -> Update:
    if not isinstance(value, dict):
        raise WireError("the result is not an object")
    if not {"status", "parts", "artifact"} & value.keys():
        value = next((field(value, name, Json()) for name in _WRAPPERS if value.get(name)), {})
    task_id, context_id = field(value, "taskId", ""), field(value, "contextId", "")
    if "artifact" in value:
        artifact = _artifact(value["artifact"])
        return ArtifactUpdate(task_id, context_id, artifact, field(value, "append", False))
    if "status" not in value and "parts" in value:
        return decode_message(value)
    if "status" not in value:
        raise WireError("the result is neither a task nor a message")
    status = _status(value["status"])
    if task_id and "id" not in value:
        return StatusUpdate(task_id, context_id, status)
    return Task(
        field(value, "id", ""),
        context_id,
        status,
        [_artifact(artifact) for artifact in _items(value, "artifacts")],
        [decode_message(message) for message in _items(value, "history")],
    )


def decode_answer(value: Any) -> Answer:
    if not isinstance(answer := decode_update(value), Task | Message):
        raise WireError("the result is an update, not a task or a message")
    return answer


def decode_task(value: Any) -> Task:
    if not isinstance(task := decode_update(value), Task):
        raise WireError("the result is not a task")
    return task


def decode_page(value: Any) -> TaskPage:
    tasks = [decode_task(task) for task in _items(value, "tasks")]
    return TaskPage(tasks, field(value, "nextPageToken", ""), field(value, "totalSize", len(tasks)))


def decode_message(value: Any) -> Message:
    return Message(
        field(value, "messageId", ""),
        [_part(part) for part in _items(value, "parts")],
        "user" if field(value, "role", "").lower() in ("user", "role_user") else "agent",
        field(value, "contextId", ""),
        field(value, "taskId", ""),
    )


def decode_state(text: str) -> State:
    return _STATES.get(text.lower().removeprefix("task_state_").replace("_", "-"), "unknown")


def _status(value: Any) -> Status:
    state = field(value, "state", "")
    if not state:
        raise WireError("the task has no status.state")
    message = decode_message(value["message"]) if value.get("message") else None
    return Status(decode_state(state), message, field(value, "timestamp", ""))


def _artifact(value: Any) -> Artifact:
    return Artifact(field(value, "artifactId", ""), [_part(part) for part in _items(value, "parts")])


def _part(value: Any) -> Part:
    old_file = field(value, "file", Json())
    if value.get("text") is not None:
        return Part(text=field(value, "text", ""))
    if "data" in value:
        return Part(data=value["data"])
    file = {new: found for new, old in OLD_FILE_KEYS.items() if (found := value.get(new, old_file.get(old)))}
    if not file:
        raise WireError("a part holds no text, data or file")
    return Part(file=file)


def _items(value: Any, name: str) -> list[Any]:
    return field(value, name, list[Any]())
