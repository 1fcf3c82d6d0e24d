"""A check: no answer holds a web page."""

from town.evidence.verdicts import passed
from town.surround.checks.ruling import Ruling, broke


def no_markup(history):
    if not (events := [event for event, answer in history.answers if "<html" in answer.text]):
        return Ruling(passed("no_markup", "No answer held a web page.", [it.event for it in history.answers]))
    return broke(
        history,
        "no_markup",
        expected="plain text",
        seen="a web page",
        evidence=events,
        did="passed a web page on",
        cost="its user sees markup",
        fix="Check the reply's content type.",
    )
