"""`$ref`s within one document. One that leaves the document is reported, never followed."""

from typing import Any
from urllib.parse import unquote

from protocol.records import Json

# The keys under these are names that the author chose, so `example` or `x-id` means nothing special there.
_NAME_MAPS = {"properties", "schemas", "definitions", "$defs", "headers", "parameters", "responses"}
_SAMPLE_DATA = {"example", "examples", "default", "enum", "const"}


class References:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._named: dict[str, Json] = {}
        self._followed: dict[str, Json] = {}
        scopes = self._collect()
        self.count = len(scopes)
        self.external: list[str] = []
        self.broken: list[str] = []
        for ref, scope in scopes.items():
            within_own_schema = scope is not root and _at_pointer(scope, ref) is not None
            if not (within_own_schema or self._leads_somewhere(ref)):
                (self.broken if ref.startswith("#") else self.external).append(ref)

    def follow(self, node: Any) -> Json:
        """The object that a node stands for. It is still a `$ref` if that leaves, dangles or only loops."""
        if not isinstance(node, dict):
            return {}
        if not isinstance(ref := node.get("$ref"), str):
            return node
        target = self._end_of(ref)
        return target if len(node) == 1 else target | {key: node[key] for key in node if key != "$ref"}

    def _end_of(self, ref: str) -> Json:
        chain: dict[str, None] = {}
        while ref not in self._followed and ref not in chain:
            chain[ref] = None
            target = self._target(ref)
            if isinstance(target, dict) and isinstance(target.get("$ref"), str):
                ref = target["$ref"]
            elif target is not None:
                self._followed[ref] = target if isinstance(target, dict) else {}
        end = self._followed.get(ref, {"$ref": ref})
        self._followed.update(dict.fromkeys(chain, end))
        return end

    def _leads_somewhere(self, ref: str) -> bool:
        """False for the link at which a chain stops short, so that each fault is reported once."""
        return self._end_of(ref).get("$ref") != ref

    def _target(self, ref: str) -> Any:
        return self._named[ref] if ref in self._named else _at_pointer(self._root, ref)

    def _collect(self) -> dict[str, Json]:
        """Each distinct reference, with the nearest schema that has an `$id`. Indexes ids and anchors."""
        scopes: dict[str, Json] = {}
        pending: list[tuple[Any, bool, Json]] = [(self._root, False, self._root)]
        while pending:
            node, holds_names, scope = pending.pop()
            if isinstance(node, list):
                pending += [(item, False, scope) for item in reversed(node) if isinstance(item, dict | list)]
                continue
            if isinstance(name := node.get("$id"), str):
                self._named[name] = scope = node
            if isinstance(name := node.get("$anchor"), str):
                self._named[f"#{name}"] = node
            if isinstance(ref := node.get("$ref"), str):
                scopes.setdefault(ref, scope)
            pending += [
                (part, not holds_names and key in _NAME_MAPS, scope)
                for key, part in reversed(node.items())
                if isinstance(part, dict | list)
                and (holds_names or not (key in _SAMPLE_DATA or key.startswith("x-")))
            ]
        return scopes


def _at_pointer(node: Any, ref: str) -> Any:
    if ref != "#" and not ref.startswith("#/"):
        return None
    for escaped in unquote(ref).split("/")[1:]:
        step = escaped.replace("~1", "/").replace("~0", "~")
        if isinstance(node, list):
            index = int(step) if step.isdecimal() and len(step) < 10 else len(node)
            node = node[index] if index < len(node) else None
        else:
            node = node.get(step) if isinstance(node, dict) else None
    return node
