"""The daemon's log: one line on stderr for each event, with secrets taken out."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from town.base.redaction import secrets_in
from town.base.text import REDACTED, printable

_SECRET_CHARACTERS_MIN = 6
# Nothing logs a secret on purpose. These are for what an exception or a provider may repeat.
_SECRET_SHAPES = (
    r"\batp_[\w-]{20,}",
    r"\beyJ[\w-]+\.[\w.-]+",
    r"\b[0-9a-f]{32,}\b",
    r"(?i:(?<=bearer ))[^\s'\"]+",
    r"(?<=://)[^/\s@]+(?=@)",
    r"(?:(?<=\bpool/)|(?<=/v1/pools/)|(?<=/v1/transcripts/))[^\s#<]\S*",
)
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message"}


class LogFormat(logging.Formatter):
    def __init__(self, *, as_json: bool, secrets: Iterable[str] = ()) -> None:
        super().__init__()
        self._as_json = as_json
        known = sorted((it for it in secrets if len(it) >= _SECRET_CHARACTERS_MIN), key=len, reverse=True)
        self._secret = re.compile("|".join([*map(re.escape, known), *_SECRET_SHAPES]))

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: it for key, it in vars(record).items() if key not in _NOT_EXTRA and it is not None},
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        fields = {key: self._cleaned(value) for key, value in fields.items()}
        return json.dumps(fields) if self._as_json else _as_text(**fields)

    def _cleaned(self, value: object) -> object:
        return value if isinstance(value, int | float) else self._secret.sub(REDACTED, str(value))


def start_logging(level: str, form: str | None) -> None:
    """With no `form`, a terminal gets text and anything else gets JSON."""
    secrets = [value.strip() for _, value in secrets_in(os.environ)]
    handler = logging.StreamHandler()
    handler.setFormatter(
        LogFormat(as_json=form == "json" if form else not sys.stderr.isatty(), secrets=secrets)
    )
    # Libraries stay at warnings: below that, they log whole addresses and headers.
    logging.basicConfig(
        level=logging.ERROR if level == "error" else logging.WARNING, handlers=[handler], force=True
    )
    logging.getLogger("town").setLevel(level.upper())
    logging.captureWarnings(True)


def _as_text(time: str, level: str, logger: str, message: str, traceback: str = "", **extra: object) -> str:
    line = " ".join([time, level, message, *(f"{key}={value}" for key, value in extra.items())])
    return "\n  ".join(map(printable, f"{line}\n{traceback}".splitlines()))
