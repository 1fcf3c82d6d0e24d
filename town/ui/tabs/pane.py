"""What every tab has: controls, the command that they spell, and the outcome of running it."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Button, Input, Label, Select, Static

from town.base.errors import UserFacingError
from town.base.text import printable
from town.ui.actions import Action, split_typed
from town.ui.launcher import Launcher, Watcher
from town.ui.result_panel import ResultPanel, plain
from town.ui.views import View, view_of, without_flags

_SAID_LINES_MAX = 60
_FIELD_CHARACTERS_MAX = 4096
_TICK_S = 0.1


def field(label: str, name: str, hint: str = "") -> Horizontal:
    entry = Input(placeholder=printable(hint), id=name, compact=True, max_length=_FIELD_CHARACTERS_MAX)
    return Horizontal(Label(label), entry, id=f"{name}-row", classes="row")


def choice(label: str, name: str, choices: Iterable[tuple[str, str]], value: str) -> Horizontal:
    options = [(plain(text), key) for text, key in choices]
    select = Select(options, value=value, allow_blank=False, id=name, compact=True)
    return Horizontal(Label(label), select, id=f"{name}-row", classes="row")


class Pane(Vertical):
    TITLE: ClassVar[str]
    INTRODUCTION: ClassVar[str]
    """Markup, shown until the first action."""
    BUTTONS: ClassVar[tuple[str, ...]]
    """Their labels. The first does what Enter does."""
    REQUIRED: ClassVar[tuple[str, ...]] = ()
    """The fields that must be filled in whenever they are shown."""

    class Done(Message):
        def __init__(self, view: View) -> None:
            super().__init__()
            self.view = view

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(self, launcher: Launcher) -> None:
        super().__init__()
        self.launcher = launcher
        self.job: asyncio.Task[bytes] | None = None
        self.shown_command = self._last_run = ""
        self.outcome = ResultPanel(self.introduction())

    def controls(self) -> ComposeResult:
        raise NotImplementedError

    def action(self) -> Action:
        """What Enter would do now."""
        raise NotImplementedError

    def is_of_use(self) -> bool:
        """False in a kiosk that would refuse all that it does."""
        return True

    def introduction(self) -> str:
        return self.INTRODUCTION

    def adapt(self) -> None:
        """Fit the controls to what has been chosen."""

    async def reload(self) -> None:
        """Read again whatever the tab lists. Raises `UserFacingError`."""

    def compose(self) -> ComposeResult:
        yield from self.controls()
        with Horizontal(id="go"):
            yield Static(id="command")
            for label in self.BUTTONS:
                yield Button(label, id=label.split()[0].lower(), compact=True)
        yield self.outcome

    def on_mount(self) -> None:
        self.call_after_refresh(self.preview)

    def on_show(self) -> None:
        self.run_worker(self._reload())

    def first_control(self) -> Widget:
        return next(it for it in self.query("*") if it.focusable and all(n.display for n in it.ancestors))

    def value(self, name: str) -> str:
        """What a field holds. A hidden one holds nothing."""
        control = self.query_one(f"#{name}")
        assert isinstance(control, Input | Select)
        return str(control.value).strip() if self._is_offered(name) else ""

    def allows(self, *kinds: str) -> bool:
        """False in a kiosk that would refuse every value of these kinds."""
        return self.launcher.rules is None or any(map(self.launcher.rules.values, kinds))

    def hint(self, kind: str, example: str) -> str:
        """A field's example or, in a kiosk, what it will take."""
        if self.launcher.rules is None:
            return example
        return " or ".join(self.launcher.rules.values(kind))

    def more_options(self, example: str) -> ComposeResult:
        """A field for any flag that a message may advise."""
        if self.launcher.rules is None:
            yield field("Options", "more", example)

    def with_more(self, action: Action) -> Action:
        return replace(action, more=split_typed("" if self.launcher.rules else self.value("more")))

    def offer(self, **shown: bool) -> None:
        for name, is_shown in shown.items():
            self.query_one(f"#{name}-row").display = is_shown

    def _is_offered(self, name: str) -> bool:
        return self.query_one(f"#{name}-row").display

    @on(Input.Changed)
    @on(Select.Changed)
    def preview(self) -> None:
        self.adapt()
        self.show_command(self.action())

    def show_command(self, action: Action) -> None:
        self.shown_command = str(action)
        self.query_one("#command", Static).update(plain(f"$ {action}"))
        # The outcome needs a name only once the controls have moved on from it.
        self.outcome.border_title = plain(self._last_run if self._last_run != self.shown_command else "")

    def submit(self) -> None:
        for name in self.REQUIRED:
            if self._is_offered(name) and not self.value(name):
                self.query_one(f"#{name}").focus()
                self.notify("Fill in this field first.")
                return
        self.start(self.action())

    def on_input_submitted(self) -> None:
        self.submit()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.press(str(event.button.id))

    def press(self, button: str) -> None:
        self.submit()

    def start(self, action: Action) -> None:
        if self.job is not None:
            self.notify("This tab is busy. Esc cancels what it is doing.")
            return
        self.app.clear_notifications()
        said: deque[str] = deque(maxlen=_SAID_LINES_MAX)
        watcher = Watcher(partial(self.outcome.show_stages, final=False), said.append)
        self.job = asyncio.create_task(self.launcher.perform(action, watcher))
        self._last_run = str(action)
        self.show_command(action)
        self.outcome.show(View("plain", "Running"))
        self.app.refresh_bindings()
        self.run_worker(self._see_through(action, self.job, said))

    def cancel(self) -> None:
        if self.job is not None and not self.job.cancelling():
            self.job.cancel()

    async def _see_through(self, action: Action, job: asyncio.Task[bytes], said: deque[str]) -> None:
        started, shown = time.monotonic(), list[str]()
        while not job.done():
            running = f"Running for {time.monotonic() - started:.0f} s. Esc cancels."
            self.outcome.announce("Stopping" if job.cancelling() else running)
            if shown != list(said):
                self.outcome.show_lines(shown := list(said))
            await asyncio.wait([job], timeout=_TICK_S)
        view = await self._conclude(action, job, list(said))
        self.job = None
        self.outcome.show(without_flags(view) if self.launcher.rules else view)
        self.app.refresh_bindings()
        self.post_message(self.Done(view))
        await self._reload()

    async def _conclude(self, action: Action, job: asyncio.Task[bytes], said: list[str]) -> View:
        if job.cancelled():
            return View("incomplete", "Cancelled")
        try:
            if not (answer := job.result()):
                *before, last = said or ["the command was killed."]
                usage = ("Usage: ", "Try 'town ")
                return _not_done(last, [line for line in before if not line.startswith(usage)])
            view = await asyncio.to_thread(view_of, action, answer, self.launcher.folder)
        except (UserFacingError, OSError, ValueError) as error:
            return _not_done(str(error), said)
        return replace(view, lines=[*view.lines, *said])

    async def _reload(self) -> None:
        try:
            await self.reload()
        except UserFacingError as error:
            self.notify(printable(str(error)), severity="error", markup=False)


def _not_done(message: str, lines: list[str]) -> View:
    return View("failed", f"Not done: {message.removeprefix('town: ').removeprefix('Error: ')}", lines=lines)
