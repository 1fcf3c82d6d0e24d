"""The panel in which an action's stages fill in. No text that reaches it is read as markup."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static

from protocol.records import Stage
from town.base.text import printable
from town.evidence.verdicts import STATUS_LABELS
from town.ui.views import View

GREEN, RED, AMBER, VIOLET, SOFT = "#52c777", "#ff7b72", "#f0b04a", "#c79bff", "#9aa6b5"
COLOURS = {"passed": GREEN, "failed": RED, "unreadable": RED, "error": VIOLET, "not_tested": SOFT}
COLOURS |= dict.fromkeys(("incomplete", "not_enough_evidence"), AMBER)

_MARKS = {"passed": "✓", "failed": "✗", "not_enough_evidence": "?", "not_tested": "-", "error": "!"}
# Wrapping is done on the screen's own thread, so there is only so much of it.
_LINES_MAX = 300
_LINE_CHARACTERS_MAX = 2000


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text[:_LINE_CHARACTERS_MAX]), style)


def _table(stages: Sequence[Stage], *, final: bool) -> Table:
    """Until the run ends, a stage that has not passed may yet do so."""
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for stage in stages:
        if stage.status == "passed":
            table.add_row(plain(f"✓ {stage.name}", GREEN), plain(stage.note))
        elif final:
            colour, note = COLOURS[stage.status], f"{STATUS_LABELS[stage.status]}. {stage.note}"
            table.add_row(plain(f"{_MARKS[stage.status]} {stage.name}", colour), plain(note, colour))
        else:
            table.add_row(plain(f"· {stage.name}", SOFT), "")
    return table


class ResultPanel(Vertical):
    def __init__(self, introduction: str) -> None:
        super().__init__()
        self._introduction = introduction

    def compose(self) -> ComposeResult:
        yield Static(id="headline")
        with VerticalScroll():
            yield Static(id="stages")
            yield Static(self._introduction, id="lines")

    def announce(self, headline: str, tone: str = "plain") -> None:
        self.query_one("#headline", Static).update(plain(headline, f"bold {COLOURS.get(tone, '')}"))

    def show_stages(self, stages: Sequence[Stage], *, final: bool) -> None:
        panel = self.query_one("#stages", Static)
        panel.display = bool(stages)
        panel.update(_table(stages[:_LINES_MAX], final=final))

    def show_lines(self, lines: Sequence[str]) -> None:
        shown = [plain(line) for line in lines[:_LINES_MAX]]
        if len(lines) > _LINES_MAX:
            shown.append(plain(f"... and {len(lines) - _LINES_MAX:,} more lines, which the command prints."))
        self.query_one("#lines", Static).update(Text("\n").join(shown))

    def show(self, view: View) -> None:
        self.add_class("used")
        self.announce(view.headline, view.tone)
        self.show_stages(view.stages, final=True)
        self.show_lines(view.lines)
        self.query_one(VerticalScroll).scroll_home(animate=False)
        self.call_after_refresh(self._reveal_failure, view.stages[:_LINES_MAX])

    def _reveal_failure(self, stages: Sequence[Stage]) -> None:
        """On a small screen, the stages that passed would push the first that broke out of sight."""
        broken = next((it for it in stages if it.status in ("failed", "error")), None)
        if broken is None:
            return
        panel, console = self.query_one(VerticalScroll), self.app.console
        options = console.options.update_width(self.query_one("#stages").size.width)
        lines = console.render_lines(_table(stages, final=True), options)
        starts = [number for number, line in enumerate(lines) if line and line[0].text.strip()]
        top, bottom = [*starts, len(lines), len(lines)][stages.index(broken) :][:2]
        panel.scroll_to(y=min(top, bottom - panel.size.height), animate=False)
