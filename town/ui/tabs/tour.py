"""The first tab: the way to one's own agent, and the whole idea in five keystrokes."""

import asyncio
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import OptionList, Static

from town.ui.actions import Action
from town.ui.launcher import Launcher
from town.ui.tabs.pane import Pane
from town.ui.views import View, bundle_rows

_OWN = (
    "Test your own agent",
    "see where it double-charges, hangs or lies",
    Action("explore", agent=("COMMAND",)),
)
_STEPS = [
    ("Kill a seller mid-job", "it restarts, and the work is done once", Action("run", "quote-crash-restart")),
    ("Lose a fifth of the mail", "a market of 15 still settles every trade", Action("run", "lossy_market")),
    ("Forge an identity", "the spoofer is caught and earns nothing", Action("run", "capability_spoofing")),
    (
        "Switch off signatures",
        "the spoofer is paid, so this run must fail",
        Action.of("run", "capability_spoofing", ("layer", "auth=plain.v1")),
    ),
    ("Check the evidence", "verify the last run as a stranger would", Action("verify", "BUNDLE")),
]


class TourTab(Pane):
    TITLE = "Town"
    BUTTONS = ("Try it",)
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(str(index + 1), f"step({index})", show=False) for index in range(len(_STEPS))
    ]
    INTRODUCTION = """\
[b]Press Enter[/b], or a number for a one-second demo. Nothing needs an API key.

Agents that work in a demo charge twice on a retry, hang on a slow peer or lose work in a crash. Town \
causes those faults, and judges what it saw.

Next: [b]F2[/b] runs any profile or scenario, and [b]F6[/b] shows the evidence.
The line that starts with $ does the same in a shell or in CI."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self.last_bundle = ""
        self._rows = {} if launcher.rules else {"F3": _OWN}
        self._rows |= {str(number): step for number, step in enumerate(_STEPS, 1)}

    async def reload(self) -> None:
        if not self.last_bundle and (rows := await asyncio.to_thread(bundle_rows, self.launcher.folder, 1)):
            self.last_bundle = self.last_bundle or rows[0][0]
            self.preview()

    def controls(self) -> ComposeResult:
        yield Static(
            "Bring an agent. Break something on purpose. Leave with evidence.",
            classes="heading",
            markup=False,
        )
        steps = [f"{key:<3}[b]{what:<26}[/b]{shows}" for key, (what, shows, _) in self._rows.items()]
        yield OptionList(*steps, compact=True)

    def action(self) -> Action:
        action = list(self._rows.values())[self.query_one(OptionList).highlighted or 0][2]
        return (
            Action("verify", self.last_bundle) if action.command == "verify" and self.last_bundle else action
        )

    def action_step(self, index: int) -> None:
        self.query_one(OptionList).highlighted = list(self._rows).index(str(index + 1))
        self.submit()

    @on(OptionList.OptionHighlighted)
    def _highlighted(self) -> None:
        self.preview()

    @on(OptionList.OptionSelected)
    def submit(self) -> None:
        if self.action() == _OWN[2]:
            self.app.call_later(self.app.run_action, "open('agents')")
        elif self.action().argument == "BUNDLE":
            self.outcome.show(
                View("incomplete", "There is no evidence yet. Try one of the runs above first.")
            )
        else:
            self.start(self.action())
