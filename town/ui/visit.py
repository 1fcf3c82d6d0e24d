"""The app for one browser tab. `web` starts this program, and speaks to it on stdin and stdout."""

import os
import sys

import msgspec
from textual.events import AppBlur

from town.ui.app import TownApp, open_town
from town.ui.kiosk import RULES_VARIABLE, Kiosk

_SERVER_PID = os.getppid()


class _Visit(TownApp):
    def on_mount(self) -> None:
        self.set_interval(1, self._leave_if_orphaned)

    def on_app_blur(self, event: AppBlur) -> None:
        """Textual's web driver starts blurred, and would lose the first key."""
        event.prevent_default()

    def action_interrupt(self) -> None:
        """In a browser, Ctrl-C means copy."""
        self.notify("Nothing is selected. Ctrl-Q ends the visit.")

    def _leave_if_orphaned(self) -> None:
        """Textual's web driver does not stop when its input closes."""
        if os.getppid() != _SERVER_PID:
            self.exit()


if __name__ == "__main__":
    sys.exit(open_town(msgspec.json.decode(os.environ.pop(RULES_VARIABLE), type=Kiosk | None), _Visit))
