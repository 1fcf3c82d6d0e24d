"""What the screens show, read from a command's answer and from the folder. Any of it may block."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from heapq import nlargest
from pathlib import Path
from typing import Any

import msgspec

from protocol.records import Stage
from town.base.errors import UserFacingError
from town.modes import RUNNABLE
from town.ui.actions import Action

BUNDLES_LISTED_MAX = 500
# So that one campaign does not crowd out every other run.
BUNDLES_OF_A_SEARCH_MAX = 50

Row = tuple[str, ...]
"""Its first cell is the argument that commands take for it."""


@dataclass(frozen=True)
class View:
    tone: str
    """A verdict, or `plain`."""
    headline: str
    stages: Sequence[Stage] = ()
    lines: Sequence[str] = ()
    bundle: str = ""
    page: Path | None = None


def view_of(action: Action, answer: bytes, folder: Path) -> View:
    """Raises `UserFacingError`."""
    found = json.loads(answer)
    match action.command:
        case "explore":
            return _search(found, "--strict" in action.more, folder)
        case "verify" | "visualize":
            return _verification(found, folder)
        case "onramp" | "services":
            return _entry("services", found["name"], folder)
        case "import-pr" | "protocols":
            return _entry("protocols", found["name"], folder)
    return _report(_within(folder, found.get("bundle", action.argument)), folder)


def without_flags(view: View) -> View:
    """Less the sentences that advise a flag, for someone who has nowhere to type one."""

    def cut(text: str) -> str:
        first, *rest = re.split(r"(?<=\.) (?=[A-Z])", text)
        return " ".join([first, *(sentence for sentence in rest if " --" not in sentence)])

    stages = [msgspec.structs.replace(stage, note=cut(stage.note)) for stage in view.stages]
    return replace(view, headline=cut(view.headline), stages=stages)


def descriptions() -> dict[str, str]:
    """Of each bundled profile and scenario."""
    from town.base.documents import load_document

    files = [file for mode in RUNNABLE for file in mode.bundled().items()]
    return {name: load_document(path).value["description"] for name, path in files}


def bundle_rows(folder: Path, count_max: int = BUNDLES_LISTED_MAX) -> list[Row]:
    """The newest first, as each describes itself: nothing is verified here."""
    from town.evidence.bundle import open_bundle
    from town.evidence.report import format_time, subject_of

    rows: list[tuple[float, Row]] = []
    for changed_at, path in nlargest(count_max, _dated_bundles(str(folder / "runs"))):
        try:
            bundle = open_bundle(Path(path))
            at, cells = bundle.run.created_at, [bundle.result.verdict, bundle.run.profile_name]
            cells.append(subject_of(bundle))
        except (UserFacingError, OSError):
            at, cells = changed_at, ["unreadable", "", ""]
        rows.append((at, (os.path.relpath(path, folder), *cells, format_time(at))))
    return [row for _, row in sorted(rows, reverse=True)]


def entry_rows(catalog: str, folder: Path) -> list[Row]:
    if not (folder / catalog).exists():
        return []
    shelf, rows = _shelf(catalog, folder), list[Row]()
    for name in shelf.names():
        try:
            entry = shelf.read(name)
            rows.append((name, entry.verdict, entry.status, entry.title))
        except UserFacingError:
            rows.append((name, "unreadable", "", ""))
    return rows


def _dated_bundles(folder: str, *, in_search: bool = False) -> Iterator[tuple[float, str]]:
    """One `stat` for each, of its manifest: the folder's own time changes when a page is written in it."""
    from town.evidence.bundle import MANIFEST, is_bundle

    with suppress(OSError), os.scandir(folder) as entries:
        for path in (entry.path for entry in entries if not entry.name.startswith(".")):
            try:
                yield os.stat(f"{path}/{MANIFEST}").st_mtime, path
            except OSError:
                with suppress(OSError):
                    if is_bundle(Path(path)):
                        yield os.stat(path).st_mtime, path
                    elif not in_search:
                        yield from nlargest(BUNDLES_OF_A_SEARCH_MAX, _dated_bundles(path, in_search=True))


def _within(folder: Path, path: str) -> str:
    """As it would be typed in the folder."""
    return path.removeprefix(f"{folder.resolve()}/")


def _report(path: str, folder: Path) -> View:
    from town.evidence.bundle import open_bundle
    from town.evidence.report import summarise

    bundle = open_bundle(folder / path)
    summary, stages = summarise(bundle), bundle.result.stages
    broken = next((f"; see {it.name}" for it in stages if it.status in ("failed", "error")), "")
    facts = summary.figures | {"Bundle": path, "Rerun": summary.rerun}
    lines = [*summary.notes, *(f"{label}: {text}" for label, text in facts.items())]
    return View(bundle.result.verdict, summary.verdict + broken, stages, lines, bundle=path)


def _search(found: dict[str, Any], strict: bool, folder: Path) -> View:
    from town.explore.findings import Report

    report, lines = msgspec.convert(found, Report), list[str]()
    if report.clean_run and report.clean_rerun_command:
        lines += [report.clean_run.note, f"Rerun: {report.clean_rerun_command}", ""]
    for finding in report.findings:
        story = (f"  {number}. {line}" for number, line in enumerate(finding.story, 1))
        lines += [finding.title, *story, f"  Rerun: town run {_within(folder, finding.file)}", ""]
    lines += [f"Trial {it.trial} could not be judged: {it.note}" for it in report.errors[:1]]
    lines += [*(f"Note: {note}" for note in report.notes), f"Page: {_within(folder, str(report.page))}"]
    verdict = report.verdict(strict=strict)
    bundle = _within(folder, report.findings[0].bundle) if report.findings else ""
    return View(verdict, f"{verdict.upper()}: {report.conclusion()}", lines=lines, bundle=bundle)


def _verification(found: dict[str, Any], folder: Path) -> View:
    page = folder / found["page"] if "page" in found else None
    drawn = [f"Viewer: {_within(folder, found['page'])}"] if page else []
    if not found["ok"]:
        return View("failed", "NOT VERIFIED", lines=[*found["problems"], *drawn], page=page)
    lines = [
        f"The five records match the manifest and each other: {found['fingerprint']}",
        f"Signed by {found['signer']}." if found["signer"] else "Unsigned: no key vouches for this run.",
        *drawn,
    ]
    headline = f"VERIFIED: judging the events again gives the recorded verdict, {found['verdict']}"
    return View("passed", headline, lines=lines, page=page)


def _entry(catalog: str, name: str, folder: Path) -> View:
    entry = _shelf(catalog, folder).find(name).entry
    calls = [f"{it.effect:8} {it.method} {it.path}" for it in getattr(entry, "operations", ())]
    lines = [*calls, *entry.describe(Path(catalog, name)), f"Fingerprint: {entry.fingerprint}"]
    return View(entry.verdict, f"{name} is pinned; its checks: {entry.verdict}", entry.checks, lines)


def _shelf(catalog: str, folder: Path) -> Any:
    from town.catalog.protocols import protocols
    from town.catalog.services import services

    return (services if catalog == "services" else protocols)(folder / catalog)
