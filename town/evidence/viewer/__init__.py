"""One self-contained HTML page for a bundle or a search. It makes no request, and its policy forbids any."""

import base64
import hashlib
import heapq
import html
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files

import msgspec

from protocol.records import Event, Json
from town.base.text import printable
from town.evidence.bundle import Bundle
from town.evidence.report import SCOPE, format_time, stage_count, subject_of, summarise
from town.evidence.verdicts import STATUS_LABELS
from town.evidence.verify import Verification
from town.evidence.viewer.chunks import Chunks, pack
from town.evidence.viewer.comparison import Comparison
from town.evidence.viewer.overview import Overview, tone_of
from town.modes import Mode, mode_of_bundle

# The mode's own scripts go between the shared ones and the page's.
_SHARED = ("style.css", "dom.js", "store.js", "meaning.js")
_RUN_PAGE = ("page.html", "diagram.js", "overview.js", "main.js")
_SEARCH_PAGE = ("search.html", "search.css", "search.js")


def render_viewer(bundle: Bundle, verified: Verification) -> bytes:
    """Read the events once. Raises `BadRecord` if they cannot be read."""
    roles = {str(member.get("name")): str(member.get("role")) for member in bundle.run.participants}
    mode, overview = mode_of_bundle(bundle.manifest.mode, bundle.result.evaluator_version), Overview(roles)
    chunks = Chunks({event_id for stage in bundle.result.stages for event_id in stage.evidence})
    for events in chunks.split(_rows(bundle, mode)):
        overview.add(events)
        chunks.add(events)
    run = _heading(bundle, verified, mode) | overview.to_json() | {"chunks": chunks.index}
    return _page(_RUN_PAGE, summarise(bundle).title, _blocks(run, roles) | chunks.packed, mode)


def render_search(
    title: str, search: Json, comparisons: Iterable[Comparison], roles: Mapping[str, str], mode: Mode
) -> bytes:
    """`search` is what search.js draws, and holds these comparisons."""
    kinds = {event.kind for comparison in comparisons for event in comparison.events()}
    run = msgspec.to_builtins(search) | {"kinds": [(kind, 0, tone_of(kind)) for kind in sorted(kinds)]}
    return _page(_SEARCH_PAGE, title, _blocks(run, roles), mode)


def _blocks(run: Json, roles: Mapping[str, str]) -> dict[str, str]:
    names_by_role = defaultdict(list)
    for name, role in roles.items():
        names_by_role[role].append(name)
    return {
        # With no `<` in it, no record can close the element that it sits in.
        "run": json.dumps(run).replace("<", "\\u003c"),
        "roles": pack(msgspec.json.encode(list(names_by_role.items()))),
    }


def _rows(bundle: Bundle, mode: Mode) -> Iterator[Event]:
    if not mode.draws_intents:
        return bundle.events()
    asked = (
        Event(it.intent_id, it.run_id, it.at, it.actor, it.action, "", it.payload) for it in bundle.intents()
    )
    return iter(heapq.merge(asked, bundle.events(), key=lambda row: row.at))


def _heading(bundle: Bundle, verified: Verification, mode: Mode) -> Json:
    summary, result = summarise(bundle), bundle.result
    facts = summary.figures | {
        "Run": result.run_id,
        "Ended": format_time(result.evaluated_at),
        "Evaluator": result.evaluator_version,
        "Signed by": verified.signer or "nobody",
        "Fingerprint": bundle.manifest.bundle_fingerprint,
        "Rerun": summary.rerun,
    }
    return {
        "profile": bundle.run.profile_name,
        "mode": mode.kind,
        "subject": subject_of(bundle),
        "verdict": result.verdict,
        "stageCount": stage_count(result),
        "stages": [
            msgspec.to_builtins(stage) | {"label": STATUS_LABELS[stage.status]} for stage in result.stages
        ],
        "problems": verified.problems,
        "replayed": verified.replayed,
        "facts": list(facts.items()),
        "notes": [*summary.notes, SCOPE],
    }


def _page(own: Iterable[str], title: str, blocks: dict[str, str], mode: Mode) -> bytes:
    asset = files(__name__).joinpath
    parts = [*map(asset, _SHARED), *map(files("town").joinpath, mode.drawings), *map(asset, own)]
    template, style, script = (
        "\n".join(part.read_text("utf-8") for part in parts if part.name.endswith(suffix))
        for suffix in (".html", ".css", ".js")
    )
    policy = f"default-src 'none'; base-uri 'none'; style-src {_allow(style)}; script-src {_allow(script)}"
    data = "\n".join(
        f'<script type="text/plain" id="{name}">{text}</script>' for name, text in blocks.items()
    )
    return template.format(
        policy=policy, title=html.escape(printable(title)), style=style, data=data, script=script
    ).encode()


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
