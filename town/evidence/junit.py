"""Results as JUnit XML, for CI systems to display."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from protocol.records import Status
from town.base.text import xml_text
from town.evidence.bundle import Bundle

# An inconclusive case fails the command, so it must not look green in CI either.
_ELEMENTS = {"failed": "failure", "not_enough_evidence": "failure", "error": "error", "not_tested": "skipped"}


@dataclass(frozen=True)
class Case:
    name: str
    status: Status
    reason: str = ""
    details: str = ""
    """Follows the reason in the element's text, which is all that some CI systems show."""
    seconds: float = 0.0


def render_cases(suite_name: str, cases: Sequence[Case], *, started_at: float, output: str = "") -> bytes:
    """One suite. `started_at` is in seconds since 1970."""
    name, outcomes = xml_text(suite_name), [_ELEMENTS.get(case.status) for case in cases]
    totals = {
        "tests": str(len(cases)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
    root = Element("testsuites", totals)
    timestamp = datetime.fromtimestamp(started_at, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    suite = SubElement(root, "testsuite", {"name": name} | totals, timestamp=timestamp)
    suite.set("skipped", str(outcomes.count("skipped")))
    for case, outcome in zip(cases, outcomes, strict=True):
        names = {"classname": f"town.{name}", "name": xml_text(case.name)}
        element = SubElement(suite, "testcase", names, time=f"{case.seconds:.3f}")
        if outcome is not None:
            reason = SubElement(element, outcome, type=case.status, message=xml_text(case.reason))
            reason.text = xml_text("\n".join(filter(None, [case.reason, case.details])))
    SubElement(suite, "system-out").text = xml_text(output)
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def render_junit(bundle: Bundle) -> bytes:
    """A case for each stage. All are judged from one run, so those that were tested share its time evenly."""
    run, stages = bundle.run, bundle.result.stages
    tested = sum(stage.status != "not_tested" for stage in stages)
    share_s = max(0.0, bundle.result.evaluated_at - run.created_at) / max(1, tested)
    where = f"Bundle: {bundle.path}"
    details = f"{where}\nRerun: {run.config.get('rerun_command', 'not recorded')}"
    cases = [
        Case(stage.name, stage.status, stage.note)
        if stage.status == "not_tested"
        else Case(stage.name, stage.status, stage.note, details, share_s)
        for stage in stages
    ]
    return render_cases(run.profile_name, cases, started_at=run.created_at, output=where)
