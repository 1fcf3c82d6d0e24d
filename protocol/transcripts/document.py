"""A transcript as it travels: ATP's schema, with our two optional fields."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

import msgspec

from protocol.plain import is_plain
from protocol.strict_json import RepeatedKey, unique_keys
from protocol.transcripts.facts import Fact, Kind, Signature

ATP_VERSION = "0.1.0"
SIGNATURES_PER_FACT_MAX = 64
# A fact may be nested 100 deep, and a stipulation sits inside three objects.
_DEPTH_MAX = 103
_VERSION = re.compile(r"([0-9]+)\.[0-9]+\.[0-9]+")


class TranscriptError(ValueError):
    """The document is not a transcript that can be read. The text says why."""


class Transcript(msgspec.Struct, omit_defaults=True):
    """Get one from `read_transcript` or `Facts.export`: decoding it directly skips most checks."""

    exhibits: dict[str, Any]
    stipulations: dict[str, dict[str, Any]]
    lines: list[str]
    atp_version: str = "0.0.0"
    signatures: dict[str, Signature] = {}
    stipulation_signatures: dict[str, Signature] = {}
    """Only for a stipulation that shares its name with an exhibit."""
    cosignatures: dict[str, dict[str, list[Signature]]] = {}
    """By kind, then by name: each signature after the first."""

    @classmethod
    def of(
        cls, exhibits: dict[str, Fact], stipulations: dict[str, Fact], lines: Iterable[str], raw: bool = False
    ) -> Self:
        """With `raw` the values stay text, and the transcript is fit only to be encoded."""
        transcript = cls(_values(exhibits, raw), _values(stipulations, raw), list(lines), ATP_VERSION)
        for fact in (*exhibits.values(), *stipulations.values()):
            if fact.signatures:
                transcript._signatures_for(fact.kind, fact.name)[fact.name] = fact.signatures[0]
            if others := fact.signatures[1:]:
                transcript.cosignatures.setdefault(fact.kind, {})[fact.name] = list(others)
        return transcript

    def facts(self) -> Iterator[Fact]:
        groups: dict[Kind, dict[str, Any]] = {"exhibit": self.exhibits, "stipulation": self.stipulations}
        for kind, values in groups.items():
            others = self.cosignatures.get(kind, {})
            for name, value in values.items():
                first = self._signatures_for(kind, name).get(name)
                yield Fact.of(kind, name, value, ((first,) if first else ()) + tuple(others.get(name, ())))

    def _signatures_for(self, kind: Kind, name: str) -> dict[str, Signature]:
        shared = kind == "stipulation" and name in self.exhibits
        return self.stipulation_signatures if shared else self.signatures


def read_transcript(document: bytes | msgspec.Raw | dict[str, Any]) -> Transcript:
    """Check the form of JSON text, or of what it decodes to. Raises `TranscriptError`.

    Pass the text where there is a choice: only there can a repeated key be seen.
    """
    try:
        value = document if isinstance(document, dict) else _parse(bytes(document))
        _check_version(value)
        if not is_plain(value, _DEPTH_MAX):
            raise _not_plain()
        transcript = msgspec.convert(value, Transcript)
        transcript.stipulations = {
            name: _stipulation(name, entry) for name, entry in transcript.stipulations.items()
        }
        msgspec.json.encode(value)  # It refuses half of a surrogate pair.
    except TranscriptError:
        raise
    except RepeatedKey as repeat:
        problem = f"repeats the key {quoted(repeat.key)}, so readers could disagree on it"
        raise TranscriptError(f"the transcript {problem}") from None
    except RecursionError:
        raise _not_plain() from None
    except UnicodeError:
        raise TranscriptError("the transcript is not valid Unicode text in UTF-8") from None
    except (ValueError, TypeError) as error:
        raise TranscriptError(f"the transcript cannot be read: {error}") from None
    counts = (len(each) for by_name in transcript.cosignatures.values() for each in by_name.values())
    if max(counts, default=0) >= SIGNATURES_PER_FACT_MAX:
        raise TranscriptError(f"a fact may carry at most {SIGNATURES_PER_FACT_MAX} signatures")
    return transcript


def quoted(name: str) -> str:
    return repr(name[:100]) + "..." * (len(name) > 100)


def _parse(text: bytes) -> Any:
    return json.loads(text.decode("utf-8-sig"), object_pairs_hook=unique_keys)


def _check_version(value: Any) -> None:
    """Comes before the other checks, since a later major version may have another shape."""
    if not isinstance(value, dict):
        raise TranscriptError("a transcript is a JSON object with exhibits, stipulations and lines")
    stated = value.get("atp_version", "0.0.0")
    version = _VERSION.fullmatch(stated) if isinstance(stated, str) else None
    if version is None:
        raise TranscriptError(f'atp_version must be three numbers, such as "{ATP_VERSION}"')
    if version[1].strip("0"):
        raise TranscriptError(f"the transcript is of ATP {quoted(stated)}, and only major version 0 is known")


def _not_plain() -> TranscriptError:
    problem = f"holds NaN, infinity or a value that is not JSON, or is nested over {_DEPTH_MAX} levels deep"
    return TranscriptError(f"the transcript {problem}")


def _stipulation(name: str, entry: dict[str, Any]) -> dict[str, Any]:
    conf = entry.get("conf")
    if type(conf) is float and conf.is_integer():
        conf = int(conf)
    if "data" not in entry or not (type(conf) is int or conf == "x"):
        raise TranscriptError(f'the stipulation {quoted(name)} needs "data", and a "conf": an integer or "x"')
    return {"data": entry["data"], "conf": conf}


def _values(facts: dict[str, Fact], raw: bool) -> dict[str, Any]:
    return {name: fact.json if raw else fact.value for name, fact in facts.items()}
