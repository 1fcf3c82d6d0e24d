"""The app: six tabs over one launcher."""

import asyncio
import signal
import traceback
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.events import Click
from textual.theme import Theme
from textual.widgets import Footer, Input, Static, Tab, TabbedContent, TabPane, TextArea

from town.base.errors import TownError
from town.ui.kiosk import Kiosk
from town.ui.launcher import Launcher, open_launcher
from town.ui.result_panel import AMBER, GREEN, RED
from town.ui.tabs.agents import AgentsTab
from town.ui.tabs.pane import Pane
from town.ui.tabs.runs import RunTab
from town.ui.tabs.shelves import EvidenceTab, ProtocolsTab, ServicesTab
from town.ui.tabs.tour import TourTab

_TABS: dict[str, type[Pane]] = {
    tab.TITLE.lower(): tab for tab in (TourTab, RunTab, AgentsTab, ProtocolsTab, ServicesTab, EvidenceTab)
}
_THEME = Theme(
    "town",
    primary="#1d5fd0",
    accent="#72a9ff",
    success=GREEN,
    warning=AMBER,
    error=RED,
    foreground="#e3e8ef",
    background="#0f1318",
    surface="#1c232c",
    panel="#2f3742",
)


class TownApp(App[None]):
    TITLE = "Town"
    CSS_PATH = "app.tcss"
    # The palette can save screenshots to the server's disk.
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "OptionList, TextArea"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(f"f{n}", f"open('{name}')", show=False, priority=True) for n, name in enumerate(_TABS, 1)),
        Binding("ctrl+r", "submit", "Run"),
        Binding("escape", "cancel", "Cancel"),
        Binding("pagedown", "page(1)", "Scroll", key_display="pgdn", priority=True),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("tab", "focus_next", "Next", priority=True),
        Binding("ctrl+y", "copy", "Copy"),
        Binding("ctrl+q", "quit", "Quit", priority=True),
        Binding("ctrl+c", "interrupt", show=False),
        Binding("ctrl+a", "select_all", show=False, priority=True),
        Binding("ctrl+v", "paste", show=False, priority=True),
    ]

    def __init__(self, launcher: Launcher) -> None:
        super().__init__()
        self.launcher = launcher
        self.tabs = {name: tab for name, make in _TABS.items() if (tab := make(launcher)).is_of_use()}
        self.animation_level = "none"
        self.register_theme(_THEME)
        self.theme = _THEME.name

    @property
    def tab(self) -> Pane:
        return self.tabs[self.screen_stack[0].query_one(TabbedContent).active or "town"]

    def compose(self) -> ComposeResult:
        with TabbedContent():
            for name, tab in self.tabs.items():
                number = list(_TABS).index(name) + 1
                # The others are mounted when first opened, so that the first screen comes sooner.
                yield TabPane(f"F{number} {tab.TITLE}", *([tab] if number == 1 else []), id=name)
        if self.launcher.rules:
            yield Static("kiosk", id="kiosk")
        yield Footer()

    async def action_open(self, name: str) -> None:
        if name not in self.tabs:
            return
        self.set_focus(None)
        self.query_one(TabbedContent).active = name
        await self._mount_tab(name)
        self.tab.preview()
        self.set_focus(self.tab.first_control())

    async def on_tabbed_content_tab_activated(self, event: TabbedContent.TabActivated) -> None:
        self.clear_notifications()  # They speak of the tab that was left.
        await self._mount_tab(str(event.pane.id))
        self.refresh_bindings()

    async def on_click(self, event: Click) -> None:
        if isinstance(event.widget, Tab):
            await self.action_open(next(name for name in self.tabs if str(event.widget.id).endswith(name)))

    async def _mount_tab(self, name: str) -> None:
        if self.tabs[name].parent is None:
            await self.query_one(f"TabPane#{name}").mount(self.tabs[name])

    def on_pane_done(self, event: Pane.Done) -> None:
        if event.view.bundle:
            self.query_one(TourTab).last_bundle = event.view.bundle
        if event.view.page:
            self.open_url(event.view.page.as_uri())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("submit", "page", "open"):
            return len(self.screen_stack) == 1
        return action != "cancel" or self.tab.job is not None

    def action_submit(self) -> None:
        self.tab.submit()

    def action_page(self, pages: int) -> None:
        panel = self.tab.outcome.query_one(VerticalScroll)
        panel.scroll_relative(y=pages * (panel.size.height - 1), animate=False)

    def action_cancel(self) -> None:
        self.tab.cancel()

    def action_interrupt(self) -> None:
        self.exit()

    def action_select_all(self) -> None:
        if isinstance(self.focused, Input | TextArea):
            self.focused.select_all()

    def action_paste(self) -> None:
        """Textual knows only what was copied within the app, and would paste nothing over a selection."""
        if self.clipboard and isinstance(self.focused, Input | TextArea):
            self.focused.action_paste()
        else:
            self.notify("Paste with your terminal's own keys, such as Ctrl-Shift-V.")

    def action_copy(self) -> None:
        self.copy_to_clipboard(self.tab.shown_command)
        self.notify(self.tab.shown_command, title="Copied", markup=False)

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, and those may hold keys."""
        self.panic(Text(traceback.format_exc()))

    async def on_unmount(self) -> None:
        """However the app ends, its commands end first."""
        jobs = [tab.job for tab in self.tabs.values() if tab.job]
        for tab in self.tabs.values():
            tab.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)


def open_town(rules: Kiosk | None, make_app: type[TownApp] = TownApp) -> int:
    """Run the app until it is quit, and return the exit code."""
    # Unwinding would draw on the closed terminal, and Textual then hangs. Commands end by their leash.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with open_launcher(rules) as launcher:
        app = make_app(launcher)
        app.run()
    return TownError.exit_code if app.return_code else 0
