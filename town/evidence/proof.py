"""The TOWN-TESTED badge: a narrow, expiring view of evidence, never the evidence itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from protocol.grants import CLOCK_SKEW_S
from protocol.records import Receipt
from town.base.text import xml_text
from town.evidence.report import format_time
from town.evidence.verify import NOT_REPLAYED, Verification

_DAY_S = 86_400
_LABEL = "TOWN-TESTED"
_PROFILE_CHARACTERS_MAX = 48
_CHARACTER_WIDTH, _PADDING = 6.6, 8


@dataclass(frozen=True)
class Badge:
    receipt: Receipt
    freshness_days: float

    @property
    def expires_at(self) -> float:
        return self.receipt.window.end + self.freshness_days * _DAY_S

    @property
    def sentence(self) -> str:
        receipt, claim = self.receipt, self.receipt.claim
        release = f", release {receipt.release}," if receipt.release else ""
        return (
            f"{_LABEL}: {claim.subject}{release} passed all {len(receipt.coverage['passed'])} stages of "
            f"{claim.profile} on {format_time(receipt.window.end)}, observed by {receipt.observer}. "
            f"Valid until {format_time(self.expires_at)}. Evidence: {receipt.digests['bundle']}"
        )

    def svg(self) -> bytes:
        """An image cannot expire, so it shows the date."""
        profile = self.receipt.claim.profile
        if len(profile) > _PROFILE_CHARACTERS_MAX:
            profile = profile[: _PROFILE_CHARACTERS_MAX - 1] + "…"
        halves = [(_LABEL, "#30363d"), (f"{profile} · until {format_time(self.expires_at)[:10]}", "#1a7f37")]
        root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", height="20")
        root.attrib |= {"font-family": "ui-monospace,Menlo,Consolas,monospace", "font-size": "11"}
        ElementTree.SubElement(root, "title").text = xml_text(self.sentence)
        left = 0
        for text, colour in halves:
            width = round(len(text) * _CHARACTER_WIDTH)
            box = {"x": str(left), "width": str(width + 2 * _PADDING), "height": "20", "fill": colour}
            ElementTree.SubElement(root, "rect", box)
            place = {"x": str(left + _PADDING), "y": "14", "textLength": str(width), "fill": "#fff"}
            ElementTree.SubElement(root, "text", place).text = xml_text(text)
            left += width + 2 * _PADDING
        root.set("width", str(left))
        return ElementTree.tostring(root, encoding="unicode").encode() + b"\n"


def refusals(verified: Verification, *, freshness_days: float, now: float) -> Iterator[str]:
    """Every reason that the bundle earns no badge. Raises `CheckFailed` if it does not verify."""
    result = verified.require().result
    if not verified.replayed:
        yield f"Not verified: {NOT_REPLAYED}, since this Town lacks {result.evaluator_version}."
    if result.verdict != "passed":
        yield f"Not passed: the verdict is {result.verdict}."
    else:
        yield from (f"Not tested: {s.name}. {s.note}" for s in result.stages if s.status == "not_tested")
    if result.evaluated_at > now + CLOCK_SKEW_S:
        yield f"Not fresh: the run is dated in the future, {format_time(result.evaluated_at)}."
    elif now - result.evaluated_at > freshness_days * _DAY_S:
        ended = format_time(result.evaluated_at)
        yield f"Not fresh: the run ended on {ended}, over {freshness_days:g} days ago. Run it again."
