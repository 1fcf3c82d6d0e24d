"""From a document to an entry in the catalog of services."""

import re
import unicodedata
from pathlib import Path

from msgspec import Struct

from protocol.canonical import digest
from town.agents.skills import NAME_CHARACTERS_MAX, SKILL_FILE, checked_name
from town.base.errors import InputError
from town.base.files import read_limited
from town.catalog.checks import on_record, secret_check
from town.catalog.entries import Entries, Entry, Pinned, digests_of
from town.catalog.secret_scan import Redactor, find_secrets
from town.catalog.services.api import PARTS_MAX, Api, Effect, TooLarge
from town.catalog.services.document import DOCUMENT_BYTES_MAX, is_json, parse_openapi
from town.catalog.services.review import open_questions, structural_checks
from town.catalog.services.samples import only_samples
from town.catalog.services.skill_text import render_skill


class Call(Struct, frozen=True):
    method: str
    path: str
    effect: Effect
    summary: str


class Service(Entry, frozen=True, kw_only=True):
    """Its fingerprint is the digest of the document's bytes."""

    status: str = "community-generated"
    claimed: bool = False
    provider_endorsed: bool = False
    title: str
    version: str
    dialect: str
    servers: list[str]
    operations: list[Call]
    questions: list[str]

    def describe(self, folder: Path) -> list[str]:
        """What a reviewer reads after the checks."""
        return [
            "Open questions:",
            *(f"{number:3}. {question}" for number, question in enumerate(self.questions, 1)),
            "",
            f"Status: {self.status}, unclaimed, not provider-endorsed",
            f"Skill: {folder / SKILL_FILE}",
        ]


def services(folder: Path) -> Entries[Service]:
    return Entries(folder, Service, "service")


def onramp(path: Path, out: Path, *, name: str | None = None, data: bytes | None = None) -> Pinned[Service]:
    """Pin the document at `path` under `out`. With `data`, such as an upload, `path` is only its name.

    Raises `InputError`, or `CheckFailed` if the catalog's copy was changed after it was pinned.
    """
    if data is None:
        if str(path).lower().startswith(("http:/", "https:/")):
            raise InputError("onramp fetches nothing. Download the document, and give the path of the file.")
        data = read_limited(path, DOCUMENT_BYTES_MAX)
    secrets = find_secrets(data)
    redact = Redactor(secrets)
    try:
        root, dialect = parse_openapi(path, data)
        api = Api(root, redact)
    except InputError as error:
        raise InputError(redact(str(error))) from None
    except TooLarge:
        limit = f"the limit of {PARTS_MAX:,} operations, inputs and responses"
        raise InputError(f"{path}: with its references expanded, the document is over {limit}.") from None
    name = (
        _slug(api.title) or _slug(path.stem) or "service" if name is None else checked_name(name, "service")
    )
    snapshot = "openapi.json" if is_json(path, data) else "openapi.yaml"
    fingerprint, questions = digest(data), open_questions(api)
    files = {snapshot: data, SKILL_FILE: render_skill(name, api, fingerprint, questions).encode()}
    scan = secret_check({snapshot: secrets}, only_samples=bool(secrets) and only_samples(secrets, root))
    checks = [*structural_checks(api, dialect), scan]
    service = Service(
        name=name,
        fingerprint=fingerprint,
        checks=on_record(checks, observer="town-onramp", subject=fingerprint),
        digests=digests_of(files),
        title=api.title,
        version=api.version,
        dialect=dialect,
        servers=api.servers,
        operations=[Call(each.method, each.path, each.effect, each.summary) for each in api.operations],
        questions=questions,
    )
    return services(out).pin(service, files, private=[snapshot] if secrets else [])


def _slug(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall("[a-z0-9]+", plain))
    return (f"api-{slug}" if slug[:1].isdigit() else slug)[:NAME_CHARACTERS_MAX].rstrip("-")
