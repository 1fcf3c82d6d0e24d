"""Method names, error codes and JSON-RPC envelopes."""

from enum import IntEnum
from typing import Any, Literal

from protocol.a2a.values import Version
from protocol.records import Json

Operation = Literal["send", "stream", "get", "list", "cancel", "subscribe"]

METHODS: dict[Version, dict[Operation, str]] = {
    "1.0": {
        "send": "SendMessage",
        "stream": "SendStreamingMessage",
        "get": "GetTask",
        "list": "ListTasks",
        "cancel": "CancelTask",
        "subscribe": "SubscribeToTask",
    },
    "0.3": {
        "send": "message/send",
        "stream": "message/stream",
        "get": "tasks/get",
        # Version 0.3 lists tasks only over gRPC and REST. This is the name that servers add for JSON-RPC.
        "list": "tasks/list",
        "cancel": "tasks/cancel",
        "subscribe": "tasks/resubscribe",
    },
}


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    CONTENT_TYPE_NOT_SUPPORTED = -32005
    INVALID_AGENT_RESPONSE = -32006
    EXTENDED_AGENT_CARD_NOT_CONFIGURED = -32007
    EXTENSION_SUPPORT_REQUIRED = -32008
    VERSION_NOT_SUPPORTED = -32009


UNSPOKEN = (Code.METHOD_NOT_FOUND, Code.VERSION_NOT_SUPPORTED)
"""What an endpoint says to a version that it does not speak."""


class RpcError(Exception):
    """A server refuses a call. Its text goes to the caller."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def describe_code(code: int) -> str:
    meaning = next((f" ({known.name.lower().replace('_', ' ')})" for known in Code if known == code), "")
    return f"JSON-RPC error {code}{meaning}"


def request(call_id: int | str, method: str, params: Any) -> Json:
    return {"jsonrpc": "2.0", "id": call_id, "method": method, "params": params}


def success(call_id: Any, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": call_id, "result": result}


def refusal(call_id: Any, error: RpcError) -> Json:
    info = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": error.code.name,
        "domain": "a2a-protocol.org",
    }
    return {
        "jsonrpc": "2.0",
        "id": call_id,
        "error": {"code": error.code.value, "message": str(error), "data": [info]},
    }
