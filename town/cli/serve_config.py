"""Where a daemon's settings come from. A flag beats a variable, which beats the file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from town.base.errors import InputError
from town.base.text import unknown

if TYPE_CHECKING:
    from town.base.documents import Document

_FILE_VERSION = 1


def configurable(command: click.Command) -> click.Command:
    """Let `TOWN_MAX_AGENTS`, or `max-agents` in the file of `--config`, stand for `--max-agents`."""
    file = click.Option(
        ["--config"],
        type=click.Path(dir_okay=False, path_type=Path),
        is_eager=True,
        expose_value=False,
        callback=_read_file,
        help="A YAML file of these settings, such as `port: 8477`.",
    )
    command.params.insert(0, file)
    for key, option in _options(command).items():
        option.envvar = option.envvar or f"TOWN_{key.upper().replace('-', '_')}"
        option.show_envvar = True
    return command


def _options(command: click.Command) -> dict[str, click.Option]:
    shown = (it for it in command.params if isinstance(it, click.Option) and not it.hidden)
    return {it.opts[0].removeprefix("--"): it for it in shown}


def _read_file(ctx: click.Context, _param: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    from town.base.documents import load_document

    document, options = load_document(path), _options(ctx.command)
    del options["config"]
    values: dict[str, Any] = {}
    for typed, value in document.value.items():
        key = str(typed).lower().replace("_", "-").removeprefix("--")
        if key == "version":
            if str(value) != str(_FILE_VERSION):
                raise document.error((typed,), f"this Town reads settings of version {_FILE_VERSION}.")
        elif key.endswith(("-token", "-password")):
            variable = f"TOWN_{key.upper().replace('-', '_')}"
            raise document.error((typed,), f"a secret does not go in this file. Set {variable}.")
        elif key not in options:
            raise document.error((typed,), unknown("setting", str(typed), options))
        elif options[key].name in values:
            raise document.error((typed,), f"{key} is set twice. Keep one.")
        else:
            values[str(options[key].name)] = _checked(ctx, options[key], document, typed)
    ctx.default_map = values


def _checked(ctx: click.Context, option: click.Option, document: Document, key: str) -> Any:
    """The value as it would be typed after its flag, once the flag's own check has passed it."""
    value = document.value[key]
    items = value if option.multiple and isinstance(value, list) else [value]
    for item in items:
        if item is None or isinstance(item, list | dict) or (isinstance(item, bool) and not option.is_flag):
            raise document.error((key,), f"give it what you would type after {option.opts[0]}.")
    try:
        texts = [_from_folder(document.path.parent, option, str(item)) for item in items]
        typed = texts if option.multiple else texts[0]
        option.type_cast_value(ctx, typed)
    except (click.BadParameter, InputError) as error:
        raise document.error((key,), str(error)) from None
    return typed


def _from_folder(folder: Path, option: click.Option, text: str) -> str:
    """A path in the file starts at the file, so the folder that a daemon is started in changes nothing."""
    from town.coordinator.stores.address import parse_address

    is_path = isinstance(option.type, click.Path) or (option.name == "fetch_plugin" and ".py:" in text)
    if is_path or (option.name == "store" and parse_address(text).kind == "sqlite"):
        return str(folder / Path(text).expanduser())
    return text
