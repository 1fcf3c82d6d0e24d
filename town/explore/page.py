"""The page that a search leaves. It holds only what the search prints, and its bundles' public records."""

from pathlib import Path

import msgspec

from protocol.records import Json, Kind, Stage
from town.base.files import write_output
from town.evidence.bundle import open_bundle
from town.evidence.viewer import render_search
from town.evidence.viewer.comparison import Comparison, compare
from town.explore.findings import Report
from town.modes import MODES

PAGE = "index.html"

_ODDITIES_MAX = 20


def write_page(report: Report, mode: Kind, *, strict: bool) -> None:
    """Call it once the baseline has been applied."""
    clean, roles = report.clean_run, dict[str, str]()
    assert clean is not None

    def beside(clean_path: str | None, path: str, stages: list[Stage] | None = None) -> Json:
        bundle = open_bundle(Path(path))
        roles.update((str(it.get("name")), str(it.get("role"))) for it in bundle.run.participants)
        broken = stages or [it for it in bundle.result.stages if it.status == "failed"]
        cited = {event_id for stage in broken for event_id in stage.evidence}
        comparisons.append(compare(open_bundle(Path(clean_path)) if clean_path else None, bundle, cited))
        return {"comparison": comparisons[-1], "cited": sorted(cited)}

    comparisons: list[Comparison] = []
    shown: Json = {
        "subject": report.subject,
        "verdict": report.verdict(strict=strict),
        "conclusion": report.conclusion(),
        "findings": [
            msgspec.structs.asdict(it) | beside(it.clean_bundle, it.bundle, it.stages)
            for it in report.findings
        ],
        "grid": report.grid,
        "notes": report.notes,
        "errors": report.errors[:_ODDITIES_MAX],
        "unconfirmed": report.unconfirmed[:_ODDITIES_MAX],
    }
    if clean.verdict != "passed":
        shown["brokenClean"] = {"note": clean.note, "rerun_command": report.clean_rerun_command} | (
            beside(None, str(Path(report.folder, clean.bundle))) if clean.bundle else {}
        )
    page = Path(report.folder, PAGE)
    write_output(page, render_search(report.subject, shown, comparisons, roles, MODES[mode]))
    report.page = str(page)
