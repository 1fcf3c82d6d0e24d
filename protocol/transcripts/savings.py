"""How many fewer tokens a transcript's facts take as ATL than as prose. It is an estimate."""

import math
from typing import Any

import msgspec

from protocol.transcripts.document import Transcript

_CHARS_PER_TOKEN = 4
METHOD = (
    "Each fact is written once as an ATL line and once as a fixed English sentence, and each text is counted "
    f"at {_CHARS_PER_TOKEN} characters a token. No tokenizer or model is used. Signatures and trace lines "
    "are left out of both."
)


class Savings(msgspec.Struct, frozen=True):
    atl_tokens: int
    prose_tokens: int
    saved_tokens: int
    saved_percent: float
    estimate: bool = True
    method: str = METHOD


def estimate_savings(transcript: Transcript) -> Savings:
    atl_chars = prose_chars = 0
    for uri, value in transcript.exhibits.items():
        atl_chars += len(f"X {uri} = {_json(value)}\n")
        prose_chars += len(f"I looked up {uri} and found {_prose(value)}.\n")
    for name, entry in transcript.stipulations.items():
        data, conf = entry["data"], entry["conf"]
        atl_chars += len(f"S {name} = {_json(data)} (conf {conf})\n")
        certainty = "exactly" if conf == "x" else f"with confidence {conf}"
        prose_chars += len(f"We agreed that {name} is {_prose(data)}, {certainty}.\n")
    atl, prose = (math.ceil(chars / _CHARS_PER_TOKEN) for chars in (atl_chars, prose_chars))
    return Savings(atl, prose, prose - atl, round(100 * (prose - atl) / prose, 1) if prose else 0.0)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _prose(value: Any) -> str:
    if isinstance(value, dict):
        return "a record whose " + ", ".join(f"{key} is {_prose(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "a list of " + ", ".join(map(_prose, value))
    return value if isinstance(value, str) else _json(value)
