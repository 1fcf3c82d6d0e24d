"""Write src/operations.ts from Town's operation table. Run: python sdk/js/generate.py"""

import json
from pathlib import Path
from typing import Any

from msgspec import inspect

from protocol.operations import OPERATIONS, Nothing, Operation
from protocol.refusals import REFUSALS

TARGET = Path(__file__).parent / "src" / "operations.ts"

_SCALARS = {
    inspect.AnyType: "unknown",
    inspect.BoolType: "boolean",
    inspect.FloatType: "number",
    inspect.IntType: "number",
    inspect.NoneType: "null",
    inspect.StrType: "string",
    # The only fields that stay encoded hold transcripts.
    inspect.RawType: "Transcript",
}


class _Speller:
    def __init__(self) -> None:
        self.interfaces: dict[str, str] = {}

    def spell(self, kind: Any, *, sent: bool) -> str:
        match kind:
            case inspect.Metadata():
                return self.spell(kind.type, sent=sent)
            case inspect.UnionType():
                return " | ".join(self.spell(it, sent=sent) for it in kind.types)
            case inspect.LiteralType():
                return " | ".join(map(json.dumps, kind.values))
            case inspect.CollectionType():
                return f"Array<{self.spell(kind.item_type, sent=sent)}>"
            case inspect.DictType():
                return f"Record<string, {self.spell(kind.value_type, sent=sent)}>"
            case inspect.StructType():
                return self._interface(kind, sent=sent)
        return _SCALARS[type(kind)]

    def _interface(self, struct: inspect.StructType, *, sent: bool) -> str:
        if struct.cls is Nothing:
            return "Record<string, never>"
        name, lines = struct.cls.__name__, []
        may_omit = sent or struct.cls.__struct_config__.omit_defaults
        for field in struct.fields:
            if about := (getattr(field.type, "extra_json_schema", None) or {}).get("description"):
                lines.append(f"  /** {about} */\n")
            mark = "?" if may_omit and not field.required else ""
            lines.append(f"  {field.encode_name}{mark}: {self.spell(field.type, sent=sent)};\n")
        text = f"export interface {name} {{\n{''.join(lines)}}}\n"
        assert self.interfaces.setdefault(name, text) == text, f"two shapes are named {name}"
        return name


def _row(row: Operation[Any, Any]) -> str:
    route = row.route and {"method": row.route.method, "path": row.route.path, "body": row.route.takes_body}
    fields = {
        "route": route,
        "socket": row.websocket,
        "repeatable": row.repeatable,
        "deadlineS": row.deadline_s,
    }
    return f"  {row.name}: {json.dumps(fields)},\n"


def render() -> str:
    speller, shapes = _Speller(), []
    for row in OPERATIONS.values():
        request = speller.spell(inspect.type_info(row.request), sent=True)
        response = speller.spell(inspect.type_info(row.response), sent=False)
        shapes.append(
            f"  /** {row.summary} */\n  {row.name}: {{ request: {request}; response: {response} }};\n"
        )
    codes = "".join(f"\n  | {json.dumps(code)}" for code in REFUSALS)
    passing = json.dumps([code for code, kind in REFUSALS.items() if kind.retry])
    return "\n".join(
        [
            "// Written by sdk/js/generate.py from Town's operation table. Do not edit.\n",
            *(text for _, text in sorted(speller.interfaces.items())),
            f"export interface Operations {{\n{''.join(shapes)}}}\n",
            f"export type RefusalCode ={codes};\n",
            "/** After one of these, the same call may succeed. */\n"
            f"export const PASSING_REFUSALS: ReadonlyArray<RefusalCode> = {passing};\n",
            f"export const OPERATIONS = {{\n{''.join(map(_row, OPERATIONS.values()))}}} as const;\n",
        ]
    )


if __name__ == "__main__":
    TARGET.write_text(render(), encoding="utf-8")
