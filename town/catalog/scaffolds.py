"""Starting points for `town new`. Each runs as it stands, and comes with a test of its own."""

import os
import re
import shlex
import sys
from collections.abc import Container, Mapping
from pathlib import Path
from string import Template

from msgspec import Struct

from town.agents.skills import checked_name
from town.base.errors import InputError
from town.base.places import BUNDLED
from town.base.text import excerpt

_OUR_PACKAGES = {"actors", "protocol", "town"}


class Scaffold(Struct, frozen=True):
    files: list[Path]
    next: str
    """The command that tries it."""
    test: str


def new_agent(name: str, folder: Path) -> Scaffold:
    name = checked_name(name.removesuffix(".py"), "agent")
    file = f"{_module(name)}.py"
    program = shlex.join(["python", _typed(folder / file)])
    return _create("agent", name, folder, [file], ["test-agent", "--role", "seller", "--cmd", program])


def new_profile(name: str, folder: Path) -> Scaffold:
    return _runnable_yaml("profile", name, folder)


def new_scenario(name: str, folder: Path) -> Scaffold:
    return _runnable_yaml("scenario", name, folder)


def new_role(name: str, folder: Path) -> Scaffold:
    from town.lab.roles import STOCK_ROLES

    name = checked_name(name.removesuffix(".py"), "role")
    files = [f"{_module(name, STOCK_ROLES)}.py", f"{name}.yaml"]
    return _create("role", name, folder, files, ["run", _typed(folder / files[1])])


def new_plugin(layer: str, plugin_id: str, folder: Path) -> Scaffold:
    from town.catalog.plugin_text import plugin_parts
    from town.lab.layers import STOCK_LAYERS, unknown_layer

    if (layer := layer.lower()) not in STOCK_LAYERS:
        raise InputError(unknown_layer(layer))
    name, parts = checked_name(plugin_id, "plugin"), plugin_parts(layer)
    file = f"{_module(name, STOCK_LAYERS[layer])}.py"
    arguments = ["run", parts["scenario"], "--plugin", _typed(folder / file), "--layer", f"{layer}={name}"]
    return _create("plugin", name, folder, [file], arguments, parts)


def new_skill(name: str, folder: Path) -> Scaffold:
    name = checked_name(name.removesuffix(".md"), "skill")
    return _create(
        "skill", name, folder, [f"{name}.md"], ["skills", "--validate", _typed(folder / f"{name}.md")]
    )


def _runnable_yaml(kind: str, name: str, folder: Path) -> Scaffold:
    name = checked_name(re.sub(r"\.ya?ml$", "", name), kind)
    return _create(kind, name, folder, [f"{name}.yaml"], ["run", _typed(folder / f"{name}.yaml")])


def _create(
    kind: str, name: str, folder: Path, files: list[str], arguments: list[str], values: Mapping[str, str] = {}
) -> Scaffold:
    """Each file comes from the template of its suffix in `profiles/templates/<kind>`."""
    identifier = _identifier(name)
    values = {"name": name, "module": identifier, **values}
    test = folder / f"test_{identifier.removesuffix(f'_{kind}')}_{kind}.py"
    sources = {folder / file: f"{kind}{Path(file).suffix}" for file in files} | {test: "test.py"}
    templates = {path: BUNDLED / "templates" / kind / f"{source}.in" for path, source in sources.items()}
    _write_new(
        {path: Template(source.read_text("utf-8")).substitute(values) for path, source in templates.items()}
    )
    return Scaffold(list(sources), shlex.join(["town", *arguments]), shlex.join(["pytest", _typed(test)]))


def _write_new(texts: Mapping[Path, str]) -> None:
    """Write every file, or none."""
    written = []
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
    except OSError as error:
        problem = "it exists, and is never overwritten" if os.path.lexists(path) else error.strerror
        for done in written:
            done.unlink()
        raise InputError(f"{path}: {problem}. Choose another name or --out.") from None


def _identifier(name: str) -> str:
    return re.sub("[.-]", "_", name)


def _module(name: str, stock_names: Container[str] = ()) -> str:
    module = _identifier(name)
    if name in stock_names or module in sys.stdlib_module_names | _OUR_PACKAGES:
        raise InputError(
            f"{excerpt(name)} is taken by Python or Town. Choose another name, such as my-{name}."
        )
    return module


def _typed(path: Path) -> str:
    """The path as a command's argument, which must not look like an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
