"""What a document declares, in one shape for every dialect. All its text is redacted and on one line."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from protocol.records import Json
from town.base.urls import withhold_credentials
from town.catalog.secret_scan import Redactor
from town.catalog.services.document import listed, mapping
from town.catalog.services.references import References

Effect = Literal["reads", "writes", "replaces", "deletes"]

# References let a small file describe an enormous API, so the limit is on what they expand to.
PARTS_MAX = 2_000_000
FIELDS_SHOWN_MAX = 30

_EFFECTS: dict[str, Effect] = {
    **dict.fromkeys(["get", "head", "options", "trace", "query"], "reads"),
    **dict.fromkeys(["post", "patch"], "writes"),
    "put": "replaces",
    "delete": "deletes",
}
_IDEMPOTENCY_KEY = re.compile(r"idempoten|repeatability-request-id", re.IGNORECASE)
_PLACES_IN_ADDRESS = {"path", "query", "querystring", "header", "cookie"}


class TooLarge(Exception):
    pass


class Input(NamedTuple):
    name: str
    place: str
    type: str
    required: bool


class Operation(Struct, frozen=True):
    method: str
    path: str
    operation_id: str
    summary: str
    effect: Effect
    idempotency_key: str | None
    auth: list[str]
    """The ways to authenticate. It is empty if a caller needs none."""
    inputs: list[Input]
    inputs_left_out: int
    statuses: list[str]
    servers: list[str]
    """Empty unless they differ from the document's."""
    deprecated: bool

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"


class Api:
    """Raises `TooLarge`."""

    def __init__(self, root: Json, redact: Redactor) -> None:
        self._root = root
        self._parts = 0
        self._line = cache(redact.line)
        self.references = References(root)
        info = mapping(root.get("info"))
        self.title, self.version = self.text(info.get("title")), self.text(info.get("version"))
        self.description = self.text(info.get("description"))
        self.has_terms = bool(info.get("termsOfService") or info.get("license"))
        self.servers = self._servers(root)
        schemes = mapping(root.get("components")).get("securitySchemes") or root.get("securityDefinitions")
        self.schemes = {self.text(name): self._scheme(node) for name, node in mapping(schemes).items()}
        self.undefined_schemes: dict[str, None] = {}
        self.webhooks = [self.text(name) for name in mapping(root.get("webhooks") or root.get("x-webhooks"))]
        self.unread_paths: list[str] = []
        self.operations = list(self._operations())

    def text(self, value: Any) -> str:
        return "" if value is None or isinstance(value, dict | list) else self._line(str(value))

    def _spend(self, parts: int) -> None:
        self._parts += parts
        if self._parts > PARTS_MAX:
            raise TooLarge

    def _follow(self, node: Any) -> Json:
        followed = self.references.follow(node)
        self._spend(1 + len(followed) // 8)
        return followed

    def _operations(self) -> Iterator[Operation]:
        for path, node in mapping(self._root.get("paths")).items():
            if path.startswith("x-"):
                continue
            item = self._follow(node)
            declared = [(key, part) for key, part in item.items() if key.lower() in _EFFECTS]
            declared += mapping(item.get("additionalOperations")).items()
            if "$ref" in item or not isinstance(node, dict | None):
                self.unread_paths.append(self.text(path))
            for method, operation in declared:
                self._spend(10)
                yield self._operation(method, path, item, self._follow(operation))

    def _operation(self, method: str, path: str, item: Json, node: Json) -> Operation:
        parameters = map(self._follow, listed(item.get("parameters")) + listed(node.get("parameters")))
        by_identity = {(self.text(each.get("name")), self.text(each.get("in"))): each for each in parameters}
        inputs = [found for identity, each in by_identity.items() for found in self._inputs(*identity, each)]
        body = self._follow(node.get("requestBody"))
        for media in islice(mapping(body.get("content")).values(), 1):
            inputs += self._body(mapping(media).get("schema"), body.get("required") is True)
        inputs.sort(key=lambda each: not each.required)
        responses = mapping(node.get("responses"))
        self._spend(len(inputs) + len(responses))
        if node.get("callbacks"):
            self.webhooks.append(self.text(f"callbacks of {method.upper()} {path}"))
        effect = _EFFECTS.get(method.lower(), "writes")
        return Operation(
            method=self.text(method.upper()),
            path=self.text(path),
            operation_id=self.text(node.get("operationId")),
            summary=self.text(node.get("summary") or node.get("description") or item.get("summary")),
            effect="writes" if effect == "reads" and node.get("x-openai-isConsequential") is True else effect,
            idempotency_key=next((each.name for each in inputs if _IDEMPOTENCY_KEY.search(each.name)), None),
            auth=self._auth(node.get("security", self._root.get("security"))),
            inputs=inputs[:FIELDS_SHOWN_MAX],
            inputs_left_out=max(len(inputs) - FIELDS_SHOWN_MAX, 0),
            statuses=[self.text(status) for status in responses if not status.startswith("x-")],
            servers=self._servers(node) or self._servers(item),
            deprecated=node.get("deprecated") is True,
        )

    def _inputs(self, name: str, place: str, parameter: Json) -> list[Input]:
        required = parameter.get("required") is True or place == "path"
        if place == "body":
            return self._body(parameter.get("schema"), required)
        if not name:
            return []
        place = place if place in _PLACES_IN_ADDRESS else "body"
        return [Input(name, place, self._type(parameter.get("schema", parameter)), required)]

    def _body(self, schema: Any, required: bool) -> list[Input]:
        """The top-level fields, gathered through `allOf`. Each schema is visited once, so cycles end."""
        fields: Json = {}
        needed: set[str] = set()
        pending, seen = [schema], set()
        while pending:
            if id(node := pending.pop()) not in seen:
                seen.add(id(node))
                part = self._follow(node)
                fields |= (own := mapping(part.get("properties")))
                needed.update(map(str, names := listed(part.get("required"))))
                pending += (parents := listed(part.get("allOf")))[::-1]
                self._spend(len(own) + len(names) + len(parents))
        inputs = [
            Input(self.text(name), "body", self._type(field), name in needed)
            for name, field in fields.items()
            if self._follow(field).get("readOnly") is not True
        ]
        return inputs or [Input("", "body", self._type(schema), required)]

    def _type(self, node: Any, *, nested: bool = False) -> str:
        schema = self._follow(node)
        kind = schema.get("type")
        if kind == "array" and not nested:
            return f"list of {self._type(schema.get('items'), nested=True)}"
        if isinstance(kind, list):
            return " or ".join(map(self.text, kind[:7]))
        if not kind and (schema.get("oneOf") or schema.get("anyOf")):
            return "one of several shapes"
        return self.text(kind) or ("object" if "properties" in schema else "any")

    def _auth(self, security: Any) -> list[str]:
        ways = [[self.text(name) for name in self._follow(way)] for way in listed(security)]
        self.undefined_schemes.update(
            (name, None) for way in ways for name in way if name not in self.schemes
        )
        return [" and ".join(way) for way in ways] if all(ways) else []

    def _scheme(self, node: Any) -> str:
        scheme = self._follow(node)
        place, name = self.text(scheme.get("in")), self.text(scheme.get("name"))
        how = f"{place} {name}" if scheme.get("type") == "apiKey" else self.text(scheme.get("scheme"))
        return ", ".join(filter(None, [self.text(scheme.get("type")), how]))

    def _servers(self, node: Json) -> list[str]:
        urls: Iterable[str]
        if "openapi" in self._root:
            urls = (_fill(self._follow(server)) for server in listed(node.get("servers")))
        elif (host := self._root.get("host")) and (node is self._root or node.get("schemes")):
            address = f"//{host}{self._root.get('basePath') or ''}"
            self._spend(len(schemes := listed(node.get("schemes"))))
            urls = [f"{scheme}:{address}" for scheme in schemes] or [address]
        else:
            urls = []
        return [self._address(url) for url in urls if url]

    def _address(self, url: str) -> str:
        self._spend(len(url) // 64)
        return self.text(withhold_credentials(url, keep_path=True))


def _fill(server: Json) -> str:
    """The server's address, with each variable at its default."""
    variables = mapping(server.get("variables"))

    def default(found: re.Match[str]) -> str:
        return str(mapping(variables.get(found[1])).get("default", found[0]))

    return re.sub(r"\{([^{}]*)\}", default, str(server.get("url") or "").strip(), count=16)
