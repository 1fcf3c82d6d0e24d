"""The files that bench/wide.py works on, at any scale."""

import json
from pathlib import Path

import msgspec

from protocol.signing import Signer
from protocol.transcripts import Facts, sign_fact
from town.agents.skills import load_skill
from town.base.documents import load_document
from town.base.places import bundled
from town.catalog.pulse.history import Probe, open_history

SMALL = {
    "voters": 100,
    "acceptors": 5,
    "bidders": 5,
    "suppliers": 50,
    "rows": 100,
    "functions": 50,
    "facts": 100,
    "agents": 20,
    "keys": 20,
    "messages": 250,
    "operations": 50,
    "paragraphs": 500,
    "probes": 5000,
}
"""How many of each the small input has."""

TOTAL = "fn total(rows):\n  D sum([row.cents for row in rows])\n"
FIND = "fn main(uri):\n  X found = load(uri)\n  D found\n"


def rows(count: int) -> list[dict]:
    return [{"sku": f"part-{number}", "cents": number * 7 % 997, "spare": False} for number in range(count)]


def transcript(count: int, prefix: str) -> bytes:
    signer, facts = Signer.generate(), Facts()
    facts.add([sign_fact(signer, "exhibit", f"{prefix}/{n}", row, 1e9) for n, row in enumerate(rows(count))])
    return msgspec.json.encode(facts.export())


def write_inputs(folder: Path, sizes: dict[str, int]) -> None:
    body = {"rows": rows(sizes["rows"])}
    documents = {
        "voting": _grown("voting", sizes["voters"]),
        "consensus": _grown("consensus", sizes["acceptors"]),
        "auction": _grown("auction", sizes["bidders"]),
        "supply": _grown("supply_chain", sizes["suppliers"], entry=2),
        "track": {
            "name": "stocktake",
            "request": {"kind": "count", "body": body},
            "response": {"kind": "counted", "fields": {"rows": {"type": "array"}}, "example": body},
        },
        "facts": {"stock": body},
        "api": _api(sizes["operations"]),
    }
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    (folder / "transcript.json").write_bytes(transcript(sizes["facts"], "CLI"))
    (folder / "find.atl").write_text(FIND)
    (folder / "long.atl").write_text(_program(sizes["functions"]))
    advice = "\nWait for the `ballot_ack`, and send the ballot again if none comes.\n"
    (folder / "SKILL.md").write_text(load_skill("vote.cast").text + advice * sizes["paragraphs"])
    with open_history(folder / "pulse.db", create=True) as history:
        endpoints = history.register({f"shop-{n}": f"https://shop-{n}.invalid" for n in range(10)})
        history.append(
            [
                Probe(endpoints[n % 10].id, 1e9 + 6 * n, n % 83, 0, 200, None if n % 47 else "a timeout")
                for n in range(sizes["probes"])
            ]
        )


def _grown(name: str, count: int, entry: int = 1) -> dict:
    """A bundled scenario, with many of one of its agents."""
    scenario = load_document(bundled("scenarios")[name]).value
    scenario["agents"][entry]["count"] = count
    return scenario


def _program(functions: int) -> str:
    step = "fn step{0}(x):\n  Q doubled = [n * {0} for n in [x, x + 1]]\n  D sum(doubled) % 1000\n\n"
    calls = "".join(f"  Q x = step{number}(x)\n" for number in range(functions))
    return "".join(map(step.format, range(functions))) + f"fn main():\n  Q x = 1\n{calls}  D x\n"


def _api(operations: int) -> dict:
    answers = {"200": {"description": "The shelf."}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Shelves", "version": "1"},
        "servers": [{"url": "https://shelves.invalid"}],
        "paths": {
            f"/shelf{n}": {"get": {"operationId": f"shelf{n}", "summary": "Read it.", "responses": answers}}
            for n in range(operations)
        },
    }
