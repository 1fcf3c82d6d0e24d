"""The tab that starts any bundled or written run."""

import asyncio
import os

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from town.modes import RUNNABLE
from town.ui.actions import Action
from town.ui.launcher import Launcher
from town.ui.result_panel import plain
from town.ui.tabs.pane import Pane, choice, field
from town.ui.views import descriptions

_OWN_FILE = "a file"


class RunTab(Pane):
    TITLE = "Run"
    BUTTONS = ("Run",)
    REQUIRED = ("file", "cmd")
    INTRODUCTION = """\
Choose what to run, and who plays each role. A role that is left blank is played by Town's own agent.

  [b $accent]cmd:python my_agent.py[/]   Town starts your program, and may kill it
  [b $accent]a2a:http://host:8940[/]     an A2A agent that is already running
  [b $accent]llm[/] or [b $accent]llm:MODEL[/]         a model in a tool loop; by default, a mock
  [b $accent]external[/]                 Town waits for you to start the agent

In the Lab, a layer swaps one of the town's rules, as in [b]auth=plain.v1[/b]."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher)
        self._modes = {name: mode.kind.capitalize() for mode in RUNNABLE for name in mode.bundled()}
        self._descriptions: dict[str, str] = {}

    def introduction(self) -> str:
        if self.launcher.rules is None:
            return self.INTRODUCTION
        refused = ["external", *["cmd:"] * (not self.allows("command")), *["a2a:"] * (not self.allows("url"))]
        lines = self.INTRODUCTION.splitlines()
        return "\n".join(line for line in lines if not any(f"]{word}" in line for word in refused))

    def controls(self) -> ComposeResult:
        targets = [
            (f"{mode:<9}{name}", name)
            for name, mode in self._modes.items()
            if mode != "Surround" or self.allows("command")
        ]
        if self.allows("file"):
            targets.append(("A file of your own", _OWN_FILE))
        yield choice("What", "target", targets, "quote-crash-restart")
        yield Static(id="about")
        yield field("File", "file", self.hint("file", "my-town.yaml"))
        yield field("Command", "cmd", self.hint("command", "python my_agent.py"))
        connectors = (
            "scripted or llm" if self.launcher.rules else "scripted, cmd:COMMAND, a2a:URL, llm or external"
        )
        yield field("Seller", "seller", connectors)
        yield field("Buyer", "buyer", connectors)
        yield Horizontal(
            field("Seed", "seed", "the scenario's"), field("Layer", "layer", "auth=plain.v1"), classes="pair"
        )
        yield Horizontal(
            field("Agent", "agent", "NAME=cmd:COMMAND"),
            field("Plugin", "plugin", self.hint("file", "mine.py")),
            classes="pair",
        )
        yield from self.more_options("--identity --timeout 60")

    async def reload(self) -> None:
        self._descriptions = self._descriptions or await asyncio.to_thread(descriptions)
        self.adapt()

    def adapt(self) -> None:
        target = self.value("target")
        mode = self._modes.get(target)
        lab = mode in ("Lab", None)
        self.offer(file=mode is None, seller=mode == "Track", buyer=mode == "Track")
        self.offer(cmd=mode == "Surround", seed=lab, layer=lab)
        self.offer(plugin=lab and self.allows("file"), agent=lab and self.allows("command"))
        about = self.query_one("#about", Static)
        about.display = mode is not None
        about.update(plain(self._descriptions.get(target, "")))

    def action(self) -> Action:
        target = self.value("target")
        action = Action.of(
            "run",
            target if target != _OWN_FILE else os.path.expanduser(self.value("file")) or "FILE",
            *(("agent", f"{role}={who}") for role in ("seller", "buyer") if (who := self.value(role))),
            *((name, self.value(name)) for name in ("agent", "seed", "layer")),
            ("agent", self.value("cmd") and f"agent=cmd:{self.value('cmd')}"),
            ("plugin", os.path.expanduser(self.value("plugin"))),
        )
        return self.with_more(action)
