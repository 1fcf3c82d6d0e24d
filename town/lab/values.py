"""JSON values at the town's edge."""

from typing import Any

import msgspec

from actors import MESSAGE_BYTES_MAX
from protocol.strict_json import DEPTH_MAX
from town.base.json_values import parse_json
from town.lab.errors import Denied

# What is left of a message's limit once the envelope has had its share.
VALUE_BYTES_MAX = MESSAGE_BYTES_MAX - 4096

# Sorted, so that neither hash seeds nor another language's key order reach the trace.
encode_sorted = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode


def snapshot(value: object) -> Any:
    """A copy made of JSON types alone. Raises `Denied` for what JSON cannot hold, and past the limits."""
    if value is None or value is True or value is False or (type(value) is int and abs(value) < 1 << 63):
        return value
    try:
        data = encode_sorted(value)
        if len(data) <= 2 * DEPTH_MAX:
            return _decode(data)
        if len(data) > VALUE_BYTES_MAX:
            raise Denied(f"the value has {len(data):,} bytes; the limit is {VALUE_BYTES_MAX:,}")
        return parse_json(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise Denied(f"the value cannot be kept as JSON: {error}") from None
