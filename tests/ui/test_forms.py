"""What the Run tab offers and demands, with no terminal."""

import asyncio

import pytest
from textual.widgets import Input, Select
from textual.widgets.select import InvalidSelectValueError

from town.ui.app import TownApp
from town.ui.kiosk import Kiosk
from town.ui.launcher import Launcher


async def until(pilot, condition):
    async with asyncio.timeout(60):
        while not condition():
            await pilot.pause()


@pytest.fixture
def on_run_tab(tmp_path):
    def drive(script, rules=None):
        async def visit():
            async with TownApp(Launcher(tmp_path, rules)).run_test(notifications=True) as pilot:
                await until(pilot, lambda: pilot.app.tab.shown_command and pilot.app.focused)
                await pilot.press("f2")
                await until(pilot, lambda: pilot.app.focused and pilot.app.focused.id == "target")
                await script(pilot)

        asyncio.run(visit())

    return drive


async def choose(pilot, target):
    """The fields that are then shown."""
    pilot.app.query_one("#target", Select).value = target
    pilot.app.tab.preview()
    return [field.id for field in pilot.app.tab.query(Input) if field.parent.display]


@pytest.mark.parametrize(("target", "needed"), [("a file", "file"), ("charge-once", "cmd")])
def test_a_run_waits_for_the_field_that_it_needs(target, needed, on_run_tab):
    async def script(pilot):
        await choose(pilot, target)
        await pilot.press("ctrl+r")
        await until(pilot, lambda: pilot.app.focused.id == needed)
        assert pilot.app.tab.job is None

    on_run_tab(script)


def test_a_surround_profile_takes_a_plain_command_and_any_flag(on_run_tab):
    async def script(pilot):
        assert await choose(pilot, "charge-once") == ["cmd", "more"]
        pilot.app.tab.query_one("#more", Input).value = "--timeout 9"
        pilot.app.tab.query_one("#cmd", Input).value = "./shop"
        assert str(pilot.app.tab.action()) == "town run charge-once --agent agent=cmd:./shop --timeout 9"

    on_run_tab(script)


def test_a_notice_does_not_follow_to_another_tab(on_run_tab):
    async def script(pilot):
        pilot.app.notify("Fill in this field first.", timeout=3600)
        await until(pilot, lambda: pilot.app.screen.query("Toast"))
        await pilot.press("f3")
        await until(pilot, lambda: not pilot.app.screen.query("Toast"))
        assert pilot.app.tab.TITLE == "Agents"

    on_run_tab(script)


def test_a_kiosk_offers_only_what_it_would_take(on_run_tab):
    async def closed(pilot):
        assert await choose(pilot, "auction") == ["seed", "layer"]
        assert list(pilot.app.tabs) == ["town", "run", "services", "evidence"]
        with pytest.raises(InvalidSelectValueError):
            await choose(pilot, "charge-once")

    async def with_a_command(pilot):
        assert await choose(pilot, "auction") == ["seed", "layer", "agent"]
        assert await choose(pilot, "charge-once") == ["cmd"]

    on_run_tab(closed, Kiosk())
    on_run_tab(with_a_command, Kiosk.allowing(["command:./shop"]))
