"""The tab that tests one's own agent."""

from dataclasses import replace

from textual.app import ComposeResult

from town.base.places import bundled
from town.ui.actions import Action, split_typed
from town.ui.tabs.pane import Pane, choice, field

# Each way to call an agent: its label, and its fields.
_SEARCHES = {
    "once": ("A program that runs once", ("cmd",)),
    "web": ("A web server", ("cmd", "post", "body")),
    "a2a": ("An A2A server", ("cmd", "a2a")),
    "mcp": ("An MCP server", ("cmd", "mcp", "body")),
}
_WAYS = _SEARCHES | {
    "cmd": ("A program that joins the Track", ("cmd", "role", "profile")),
    "url": ("An A2A agent that is running already", ("url", "path")),
}


class AgentsTab(Pane):
    TITLE = "Agents"
    BUTTONS = ("Test",)
    REQUIRED = ("cmd", "url", "post", "a2a", "mcp")
    INTRODUCTION = """\
Type the [b $accent]command[/] that starts your agent, in any language, and press Enter. It needs no API \
key and no change to its code.

Town seals it off from the network, plays its model and its services, and breaks each call in turn. Each \
finding says what happened and what to change. An agent on the Track, or one that is running already, \
is not sealed.

Put [b $accent]$nonce[/] where an id goes: it is new in each request.

No agent at hand? In a clone of Town, try
[b]python3 examples/surround/support.py 'Refund order $nonce'[/b]"""

    def is_of_use(self) -> bool:
        return self.allows("command", "url")

    def introduction(self) -> str:
        if self.launcher.rules is None:
            return self.INTRODUCTION
        return "Test an agent. Each failed stage says what was expected, what Town saw and what to change."

    def controls(self) -> ComposeResult:
        ways = [*_SEARCHES] * (self.launcher.rules is None)
        ways += ["cmd"] * self.allows("command") + ["url"] * self.allows("url")
        yield field("Command", "cmd", self.hint("command", "python main.py 'Refund order $nonce'"))
        yield choice("It is", "way", [(_WAYS[way][0], way) for way in ways], ways[0])
        yield field("Path", "post", "/chat")
        yield field("Tool", "mcp", "refund")
        yield field("JSON", "body", '{"order": "$nonce"}')
        yield field("Message", "a2a", "Book a table for $nonce")
        yield field("Address", "url", self.hint("url", "http://127.0.0.1:8940"))
        yield choice("Role", "role", [(role, role) for role in ("seller", "buyer")], "seller")
        yield choice("Profile", "profile", [(name, name) for name in bundled("track")], "quote-clean")
        paths = list(bundled("path"))
        yield choice("Profile", "path", [(name, name) for name in paths], paths[0])
        yield from self.more_options("--timeout 60")

    def adapt(self) -> None:
        shown = _WAYS[self.value("way")][1]
        self.offer(**{name: name in shown for _, names in _WAYS.values() for name in names})

    def action(self) -> Action:
        if self.value("way") in _SEARCHES:
            options = [(name, self.value(name)) for name in ("post", "mcp", "body", "a2a")]
            agent = split_typed(self.value("cmd")) or ("COMMAND",)
            return self.with_more(replace(Action.of("explore", "", *options), agent=agent))
        options = [(name, self.value(name)) for name in ("role", "cmd", "profile", "url")]
        return self.with_more(Action.of("test-agent", "", *options, ("path-profile", self.value("path"))))
