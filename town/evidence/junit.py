"""A result as JUnit XML, one test case a stage, for CI systems to display."""

from xml.etree import ElementTree

from town.base.text import xml_text
from town.evidence.bundle import Bundle

# An inconclusive stage fails the command, so it must not look green in CI either.
_ELEMENTS = {"failed": "failure", "not_enough_evidence": "failure", "error": "error", "not_tested": "skipped"}


def render_junit(bundle: Bundle) -> bytes:
    name = xml_text(bundle.run.profile_name)
    outcomes = [_ELEMENTS.get(stage.status) for stage in bundle.result.stages]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=name,
        tests=str(len(outcomes)),
        failures=str(outcomes.count("failure")),
        errors=str(outcomes.count("error")),
        skipped=str(outcomes.count("skipped")),
    )
    for stage, outcome in zip(bundle.result.stages, outcomes, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname=f"town.{name}", name=xml_text(stage.name))
        if outcome is not None:
            ElementTree.SubElement(case, outcome, type=stage.status, message=xml_text(stage.note))
    ElementTree.SubElement(suite, "system-out").text = xml_text(f"Bundle: {bundle.path}")
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"
