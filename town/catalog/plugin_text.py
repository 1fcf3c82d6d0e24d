"""The parts of a new plugin that depend on its layer. They follow from the layer's interface."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable

from town.lab.layers import DEFAULT_LAYERS, STOCK_LAYERS, interfaces

_STANDARD_TYPES = {"Sequence": "collections.abc", "Any": "typing"}


def scenario_using(layer: str) -> str:
    """A bundled scenario that calls the layer."""
    return "auction" if layer == "coordination" else "marketplace"


def plugin_parts(layer: str) -> dict[str, str]:
    stock_id = DEFAULT_LAYERS[layer]
    stock = STOCK_LAYERS[layer][stock_id]
    methods = [method for name, method in vars(interfaces.INTERFACES[layer]).items() if name[0] != "_"]
    names: dict[str, list[str]] = defaultdict(
        list, {"town.lab": ["register"], stock.__module__: [stock.__name__]}
    )
    for name in sorted(set(re.findall(r"\b[A-Z]\w+", " ".join(map(_signature, methods)))) - {"None"}):
        names[_STANDARD_TYPES.get(name, interfaces.__name__)].append(name)
    lines = [f"from {module} import {', '.join(names[module])}" for module in sorted(names)]
    groups = [
        "\n".join(line for line in lines if line.startswith("from town") == ours) for ours in (False, True)
    ]
    return {
        "layer": layer,
        "stock_id": stock_id,
        "Stock": stock.__name__,
        "scenario": scenario_using(layer),
        "imports": "\n\n".join(filter(None, groups)),
        "methods": "\n\n".join(map(_override, methods)),
    }


def _signature(method: Callable[..., object]) -> str:
    # The interfaces' annotations are strings, which a signature shows in quotes.
    return str(inspect.signature(method)).replace("'", "")


def _override(method: Callable[..., object]) -> str:
    arguments = ", ".join(list(inspect.signature(method).parameters)[1:])
    returns = "" if _signature(method).endswith("-> None") else "return "
    body = [
        *([f'"""{method.__doc__}"""'] if method.__doc__ else []),
        f"{returns}super().{method.__name__}({arguments})",
    ]
    return "\n        ".join([f"    def {method.__name__}{_signature(method)}:", *body])
