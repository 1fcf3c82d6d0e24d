"""Writing values exactly as one version spells them."""

from msgspec import UNSET

from protocol.a2a.values import (
    RUNNING,
    Artifact,
    ArtifactUpdate,
    Message,
    Part,
    State,
    Status,
    StatusUpdate,
    Task,
    Update,
    Version,
)
from protocol.records import Json

OLD_FILE_KEYS = {"raw": "bytes", "url": "uri", "filename": "name", "mediaType": "mimeType"}


def send_params(message: Message, version: Version, *, wait: bool) -> Json:
    configuration = {"returnImmediately": not wait} if version == "1.0" else {"blocking": wait}
    return {"message": encode_message(message, version), "configuration": configuration}


def encode_result(update: Update, version: Version) -> Json:
    """The result of a send, or one event of a stream. Version 1.0 wraps it in the name of its type."""
    match update:
        case Task():
            wrapper, body = "task", encode_task(update, version)
        case Message():
            wrapper, body = "message", encode_message(update, version)
        case StatusUpdate():
            wrapper, body = "statusUpdate", _ids(update) | {"status": _status(update.status, version)}
            if version == "0.3":
                body |= {"kind": "status-update", "final": update.status.state not in RUNNING}
        case ArtifactUpdate():
            artifact = _artifact(update.artifact, version)
            wrapper, body = "artifactUpdate", _ids(update) | {"artifact": artifact, "append": update.append}
            body |= _kind("artifact-update", version)
    return {wrapper: body} if version == "1.0" else body


def encode_task(task: Task, version: Version) -> Json:
    return _kind("task", version) | _present(
        id=task.id,
        contextId=task.context_id,
        status=_status(task.status, version),
        artifacts=[_artifact(artifact, version) for artifact in task.artifacts],
        history=[encode_message(message, version) for message in task.history],
    )


def encode_message(message: Message, version: Version) -> Json:
    return _kind("message", version) | _present(
        messageId=message.id,
        role=f"ROLE_{message.role.upper()}" if version == "1.0" else message.role,
        parts=[_part(part, version) for part in message.parts],
        contextId=message.context_id,
        taskId=message.task_id,
    )


def _state(state: State, version: Version) -> str:
    if version == "0.3":
        return state
    return "TASK_STATE_" + state.replace("unknown", "unspecified").replace("-", "_").upper()


def _status(status: Status, version: Version) -> Json:
    return _present(
        state=_state(status.state, version),
        message=status.message and encode_message(status.message, version),
        timestamp=status.timestamp,
    )


def _artifact(artifact: Artifact, version: Version) -> Json:
    return {"artifactId": artifact.id, "parts": [_part(part, version) for part in artifact.parts]}


def _part(part: Part, version: Version) -> Json:
    if part.text is not None:
        return _kind("text", version) | {"text": part.text}
    if part.data is not UNSET:
        return _kind("data", version) | {"data": part.data}
    file = part.file or {}
    if version == "1.0":
        return file
    return {"kind": "file", "file": {OLD_FILE_KEYS[key]: value for key, value in file.items()}}


def _ids(update: StatusUpdate | ArtifactUpdate) -> Json:
    return {"taskId": update.task_id, "contextId": update.context_id}


def _kind(kind: str, version: Version) -> Json:
    return {"kind": kind} if version == "0.3" else {}


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
