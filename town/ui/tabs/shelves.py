"""The tabs that list what the folder holds: protocols, services and bundles."""

import asyncio
import os
from dataclasses import replace
from importlib.resources import files
from typing import Any, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, DataTable, Static, TextArea

from town.ui.actions import PASTED, Action
from town.ui.result_panel import COLOURS, plain
from town.ui.tabs.pane import Pane, field
from town.ui.views import Row, bundle_rows, entry_rows

_COLUMN_CELLS_MAX = 40


class _Listing(Pane):
    COLUMNS: ClassVar[tuple[str, ...]]
    SHOW: ClassVar[str]
    """The command that shows one row."""
    COLOURS: ClassVar[dict[str, str]] = COLOURS

    _listed: tuple[Row, ...] = ()

    def rows(self) -> list[Row]:
        return entry_rows(self.SHOW, self.launcher.folder)

    def controls(self) -> ComposeResult:
        table = DataTable[Any](cursor_type="row")
        table.display = False
        yield table

    def selected(self) -> str:
        return self._listed[self.query_one(DataTable).cursor_row][0] if self._listed else ""

    async def reload(self) -> None:
        rows = tuple(await asyncio.to_thread(self.rows))
        if rows == self._listed:
            return
        chosen, table = self.selected(), self.query_one(DataTable)
        self._listed = rows
        table.clear(columns=True)
        # Automatic sizes can be measured before the rows are, and then stay too small.
        for title, *cells in zip(self.COLUMNS, *rows, strict=True):
            width = max(plain(text).cell_len for text in (title, *cells))
            table.add_column(title, width=min(width, _COLUMN_CELLS_MAX))
        table.add_rows([plain(cell, self.COLOURS.get(cell, "")) for cell in row] for row in rows)
        table.display, table.styles.height = bool(rows), len(rows) + 1
        table.move_cursor(row=next((number for number, row in enumerate(rows) if row[0] == chosen), 0))
        self.listed(table)

    def listed(self, table: DataTable[Any]) -> None:
        """Called when the rows have changed."""

    @on(DataTable.RowSelected)
    def _show_row(self) -> None:
        self.start(Action(self.SHOW, self.selected()))


class ProtocolsTab(_Listing):
    TITLE = "Protocols"
    BUTTONS = ("Import",)
    REQUIRED = ("pull",)
    COLUMNS = ("Protocol", "Checks", "Status", "Title")
    SHOW = "protocols"
    INTRODUCTION = """\
Review a protocol that someone proposed in a GitHub pull request.

Town takes a snapshot of one commit, sorts its files into plugins, scenarios and skills, scans them for \
secrets and says what it skipped. [b]Nothing in it is run.[/b] You get the commands that would run it, for \
when you have read it."""

    def is_of_use(self) -> bool:
        return self.allows("repo")

    def controls(self) -> ComposeResult:
        yield field("Number", "pull", "220" if self.launcher.rules else "220, or the pull request's address")
        yield field("Repo", "repo", self.hint("repo", "projnanda/nandatown"))
        yield from self.more_options("--name NAME")
        yield from super().controls()

    def action(self) -> Action:
        rules = self.launcher.rules
        repo = self.value("repo") or (rules.values("repo")[0] if rules else "")
        return self.with_more(Action.of("import-pr", self.value("pull") or "NUMBER", ("repo", repo)))


class _Paste(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("ctrl+r", "accept", "Onboard"),
    ]

    def __init__(self, text: str | None) -> None:
        super().__init__()
        self._text = text

    def compose(self) -> ComposeResult:
        text = self._text or files("town.ui").joinpath("sample-openapi.yaml").read_text("utf-8")
        what = "Mend your document" if self._text else "Try this sample"
        with Vertical():
            yield Static(f"{what}, or paste an OpenAPI document over it.", classes="heading")
            yield TextArea(text, compact=True, show_line_numbers=True)
            yield Horizontal(
                Button("Onboard (^r)", id="yes", compact=True), Button("Back (Esc)", compact=True)
            )

    def on_mount(self) -> None:
        if not self._text:
            self.query_one(TextArea).select_all()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "yes":
            self.action_accept()
        else:
            self.dismiss()

    def action_accept(self) -> None:
        self.dismiss(self.query_one(TextArea).text)


class ServicesTab(_Listing):
    TITLE = "Services"
    BUTTONS = ("Onboard", "Sample or paste")
    COLUMNS = ("Service", "Checks", "Status", "Title")
    SHOW = "services"
    INTRODUCTION = """\
Turn an OpenAPI document into a service that agents can be taught to use.

Town writes a SKILL.md, sorts the operations by their side effects, lists the questions that the document \
leaves open and pins it by fingerprint. [b]Nothing is fetched and nothing is run.[/b]

No document at hand? Press Enter for a sample."""

    _refused: str | None = None
    """What was pasted, until it has been taken."""

    def on_pane_done(self, event: Pane.Done) -> None:
        if event.view.stages:
            self._refused = None

    def adapt(self) -> None:
        self.offer(document=self.allows("file"))

    def controls(self) -> ComposeResult:
        yield field("File", "document", self.hint("file", "openapi.json"))
        yield field("Name", "name", "from the document's title")
        yield from super().controls()

    def action(self) -> Action:
        document = os.path.expanduser(self.value("document")) or "FILE"
        return Action.of("onramp", document, ("name", self.value("name")))

    def submit(self) -> None:
        self.press("onboard")

    def press(self, button: str) -> None:
        if button == "onboard" and self.value("document"):
            self.start(self.action())
        else:
            self.app.push_screen(_Paste(self._refused), self._onboard)

    def _onboard(self, text: str | None) -> None:
        if text is not None:
            self._refused = text
            self.start(replace(self.action(), argument=PASTED, pasted=text))


class EvidenceTab(_Listing):
    TITLE = "Evidence"
    BUTTONS = ("Report", "Verify", "Visualize")
    COLUMNS = ("Bundle", "Claims", "Profile", "Subject", "When")
    # Nothing in the list has been verified, so none of it is shown as good.
    COLOURS: ClassVar[dict[str, str]] = COLOURS | {"passed": ""}
    SHOW = "report"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("v", "press('verify')", "Verify"),
        Binding("o", "press('visualize')", "Visualize"),
    ]
    INTRODUCTION = """\
Every run leaves a signed bundle in [b]runs/[/b], and is listed here.

  [b $accent]Report[/]     the stages, and the verdict that they add up to
  [b $accent]Verify[/]     check each digest and the signature, and judge the events again
  [b $accent]Visualize[/]  a page that shows every message and fault, in your browser"""

    def rows(self) -> list[Row]:
        return bundle_rows(self.launcher.folder)

    def listed(self, table: DataTable[Any]) -> None:
        if self.has_focus_within and self.job is None:
            table.focus()

    def action(self) -> Action:
        return Action(self.SHOW, self.selected() or "BUNDLE")

    @on(DataTable.RowHighlighted)
    def _highlighted(self) -> None:
        self.preview()

    def submit(self) -> None:
        self.press(self.SHOW)

    def press(self, button: str) -> None:
        if self.selected():
            self.start(Action(button, self.selected()))
        else:
            self.notify("There is no bundle yet. F1 has runs to try.")

    def action_press(self, button: str) -> None:
        self.press(button)
