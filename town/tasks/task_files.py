"""A file of tasks to queue."""

import re
from typing import Any, BinaryIO

from town.base.errors import InputError
from town.base.files import read_open_file
from town.base.json_values import JsonError, parse_json

BYTES_MAX = 64 << 20


def read_tasks(file: BinaryIO) -> dict[str, list[Any]]:
    """The arguments by task id, from one id to a line or from a JSON object. Raises `InputError`."""
    try:
        text = read_open_file(file, BYTES_MAX).decode("utf-8-sig").strip()
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{file.name}: the file is not UTF-8 text. Save it as UTF-8.")
    # JSON after a comment or in a fence is refused as JSON, and not taken for a list of odd ids.
    tasks = _from_json(text, file.name) if re.search(r"^[{\[]", text, re.MULTILINE) else _from_lines(text)
    if not tasks:
        raise InputError(f"{file.name}: there are no tasks in it.")
    return tasks


def _from_lines(text: str) -> dict[str, list[Any]]:
    return {task_id: [task_id] for line in text.splitlines() if (task_id := line.strip())}


def _from_json(text: str, name: str) -> dict[str, list[Any]]:
    wanted = """one object that gives each task's arguments, as in {"acme": ["Acme Corp", 3]}"""
    try:
        tasks = parse_json(text)
    except JsonError as error:
        raise InputError(f"{name}: the JSON {error}. It must be {wanted}.") from None
    if not (isinstance(tasks, dict) and all(isinstance(args, list) for args in tasks.values())):
        raise InputError(f"{name}: the JSON must be {wanted}.")
    return tasks
