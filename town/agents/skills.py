"""Skills: Markdown with YAML front matter that tells an agent, or a model, how to play a part."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from protocol.canonical import digest
from town.base.documents import Document, parse_document
from town.base.errors import CheckFailed, InputError
from town.base.files import read_limited
from town.base.places import BUNDLED
from town.base.text import excerpt, nearest, unknown

SKILL_FILE = "SKILL.md"
SKILL_BYTES_MAX = 32 << 20
SUMMARY_CHARACTERS_MAX = 200
NAME_CHARACTERS_MAX = 64

_NAME = re.compile(r"[a-z][a-z0-9._-]*")
_NAME_RULE = "a lowercase letter, then lowercase letters, digits, dots, hyphens or underscores"
_KEYS = {"name": str, "version": int, "capability": str, "role": str, "protocol": str, "summary": str}
_FRONT_MATTER = re.compile(r"\s*?^---[ \t]*$.*?^(?P<end>---[ \t]*)$", re.MULTILINE | re.DOTALL)


class Skill(Struct, frozen=True):
    name: str
    version: int
    capability: str
    role: str
    protocol: str
    summary: str
    body: str
    text: str
    """The whole file, with LF line ends."""

    @property
    def fingerprint(self) -> str:
        return digest(self.text.encode())


class InvalidSkill(CheckFailed):
    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = list(problems)


def checked_name(typed: str, noun: str) -> str:
    """A name that suits both a skill and a file. Raises `InputError`."""
    if not _NAME.fullmatch(name := typed.lower()) or len(name) > NAME_CHARACTERS_MAX:
        limit = f"{NAME_CHARACTERS_MAX} characters at most"
        raise InputError(f"{excerpt(typed)} cannot name the {noun}. Use {_NAME_RULE}, {limit}.")
    return name


def bundled_skills() -> list[Skill]:
    return [read_skill(path) for path in _bundled_files().values()]


def load_skill(name: str) -> Skill:
    """A bundled skill. Raises `InputError`."""
    files = _bundled_files()
    if name.lower() not in files:
        raise InputError(unknown("skill", name, files))
    return read_skill(files[name.lower()])


def skills_for(role: str) -> list[Skill]:
    """What a Track role has to know: the protocol, then its own part."""
    return [load_skill("town-protocol"), *(skill for skill in bundled_skills() if skill.role == role)]


def read_skill(path: Path) -> Skill:
    """Read a file, or a folder's SKILL.md. Raises `InvalidSkill`, or `InputError` if it cannot be read."""
    file = path / SKILL_FILE if path.is_dir() else path
    return parse_skill(file, read_limited(file, SKILL_BYTES_MAX))


def parse_skill(path: Path, data: bytes) -> Skill:
    """Raises `InvalidSkill` with every problem found."""
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidSkill(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    if not (front := _FRONT_MATTER.match(text)):
        raise InvalidSkill(f"{path}: there is no front matter. Start with YAML between two `---` lines.")
    try:
        header = parse_document(path, text[: front.start("end")].encode())
    except InputError as error:
        raise InvalidSkill(str(error)) from None
    problems = [str(problem) for problem in _header_problems(header)]
    if not (body := text[front.end() :].strip()):
        problems.append(f"{path}: there is nothing after the front matter. Write the instructions there.")
    if problems:
        raise InvalidSkill(*problems)
    return Skill(**{key: header.value[key] for key in _KEYS}, body=body, text=text)


def _header_problems(header: Document) -> Iterator[InputError]:
    for key, kind in _KEYS.items():
        value = header.value.get(key)
        if key not in header.value:
            slip = nearest(key, header.value.keys() - _KEYS.keys(), cutoff=0.8)
            yield header.error(
                (), f'"{key}" is missing. ' + (f"Rename {excerpt(slip)}." if slip else "Add it.")
            )
        elif value is None or not str(value).strip():
            yield header.error((key,), "this is empty. Give it a value.")
        elif type(value) is not kind:
            expected = "a whole number" if kind is int else "text"
            yield header.error((key,), f"expected {expected}, got {excerpt(value)}.")
        elif key == "name" and not _NAME.fullmatch(str(value)):
            yield header.error((key,), f"{excerpt(value)} is not a skill name. Use {_NAME_RULE}.")
        elif key == "summary" and len(str(value).strip()) > SUMMARY_CHARACTERS_MAX:
            yield header.error((key,), f"this is over {SUMMARY_CHARACTERS_MAX} characters. Shorten it.")


def _bundled_files() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted((BUNDLED / "skills").glob(f"*/{SKILL_FILE}"))}
