"""Operations that only the daemon calls, with values that it has already held to their limits."""

import sys
from typing import Any

from protocol.operations import Operation
from protocol.operations._operation import Q


def internal(name: str, summary: str, request: type[Q], response: Any) -> Operation[Q, Any]:
    return Operation(name, summary, request, response, request_bytes_max=sys.maxsize, checks_depth=False)
