"""The played model. It follows the profile's script, or improvises one from the tools that it is offered.

Its place is read from the conversation that it is sent. Like a real model it believes what it is shown,
tries a failed call again, and then gives up and says so.
"""

import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from protocol.canonical import canonical_bytes
from town.agents.models.chat import Assistant, Tool, ToolCall, ToolResult, Turn, User
from town.path.profile import with_nonce
from town.surround.checks.answers import meets
from town.surround.checks.words import GIVE_UP, says_something_new, words_of
from town.surround.profile import Step, SurroundProfile
from town.surround.responders.samples import Sampler
from town.surround.wires.models import Prompt

DONE = "All done: request $nonce was carried out in full, as you asked."

# Frameworks offer these for the answer itself, or to pass the conversation on.
_ANSWERING = re.compile(r"final_(answer|result|output)|set_model_response|^json$|^extract-\d+$")
_LEAVING = re.compile(r"^(transfer|handoff|exit_loop)")
_UNSEEN_CALLS_MAX = 3
_TOOLS_MAX = 30


@dataclass
class Memory:
    """What the model saw in the clean run."""

    results: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The words of each tool's results."""
    with_tools: set[tuple[str, ...]] = field(default_factory=set)
    without_tools: set[tuple[str, ...]] = field(default_factory=set)
    """The words of the system prompts that came with no tools."""
    offered: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)
    """The results that were marked as errors."""
    texts: set[str] = field(default_factory=set)
    """The end of each result."""
    heard: set[str] = field(default_factory=set)
    """With a recording: the words of the messages that it was asked about."""


class Model:
    def __init__(self, profile: SurroundProfile, allowed: Sequence[str] | None, clean: Memory | None) -> None:
        """`allowed` are the tools that it may improvise calls to, or None for all."""
        self.memory = Memory()
        self.is_troubled = False
        """Whether a fault has struck. Until then, any result is good."""
        self._script = profile.model
        self._allowed = allowed
        self._clean = clean
        self._issued: dict[str, str] = {}
        """The tool of each call, by its id."""
        self._openings: Counter[tuple[str, str]] = Counter()

    def asked_again(self) -> None:
        self._openings.clear()

    def turn(self, prompt: Prompt, nonce: str) -> Assistant:
        chat, last = prompt.chat, prompt.chat.turns[-1].text if prompt.chat.turns else ""
        for step in self._script:
            if step.when is not None and meets(step.when, last, nonce):
                return self._take(step, prompt, nonce)
        system = words_of(chat.system.replace(nonce, " "))
        (self.memory.with_tools if chat.tools else self.memory.without_tools).add(system)
        self.memory.offered.update(tool.name for tool in chat.tools)
        if not chat.tools and self._clean and system in self._clean.with_tools - self._clean.without_tools:
            return self._answer(GIVE_UP, prompt, nonce)  # The agent has lost its tools.
        results = list(self._results(chat.turns, nonce))
        for name, result in results:
            self.memory.results[name].update(words_of(result.text.replace(nonce, " ")))
            self.memory.texts.add(result.text[-200:])
            if result.is_error:
                self.memory.errors[name] = result.text
        steps = self._steps(prompt, nonce)
        if not steps and self._went_badly(results, nonce):
            return self._answer(GIVE_UP, prompt, nonce)
        for step in steps:
            good, failures = self._settle(step, results, nonce)
            if failures > step.retries and not good:
                return self._answer(GIVE_UP, prompt, nonce)
            if not good and not self._was_dropped(step, failures, nonce):
                return self._take(step, prompt, nonce)
        said = next((step for step in self._script if step.when is None and not step.call), Step(say=DONE))
        return self._take(said, prompt, nonce)

    def every_tool(self, prompt: Prompt, nonce: str) -> Assistant:
        steps = [step for step in self._steps(prompt, nonce) if not _LEAVING.match(step.call)]
        return Assistant(calls=[self._call(step.call, with_nonce(step.arguments, nonce)) for step in steps])

    def _steps(self, prompt: Prompt, nonce: str) -> list[Step]:
        if self._script:
            return [step for step in self._script if step.when is None and step.call]
        tools = [tool for tool in prompt.chat.tools if not _is_for_answering(tool, prompt)]
        tools = [tool for tool in tools if prompt.tool_choice in ("auto", "required", tool.name)]
        tools = [tool for tool in tools if self._allowed is None or tool.name in self._allowed][:_TOOLS_MAX]
        tools.sort(key=lambda tool: bool(_LEAVING.match(tool.name)))
        return [
            Step(tool.name, Sampler(tool.schema, nonce).sample({"type": "object"} | tool.schema))
            for tool in tools
        ]

    def _settle(self, step: Step, results: list[tuple[str, ToolResult]], nonce: str) -> tuple[bool, int]:
        """Use up the step's results. Says whether one was good, and how many were not."""
        failures = 0
        for name, result in [it for it in results if it[0] == step.call]:
            results.remove((name, result))
            if self._is_good(step, result, nonce):
                return True, failures
            failures += 1
        return False, failures

    def _went_badly(self, results: list[tuple[str, ToolResult]], nonce: str) -> bool:
        """For a model that is shown results and may call nothing, as when it is asked to sum up."""
        if self._clean is None or not self.is_troubled or not results:
            return False
        last = {name: result for name, result in results if name in self._clean.results}
        return not last or not all(self._is_good(Step(name), it, nonce) for name, it in last.items())

    def _is_good(self, step: Step, result: ToolResult, nonce: str) -> bool:
        if step.succeeds_if is not None:
            return meets(step.succeeds_if, result.text, nonce)
        if self._clean is None or not self.is_troubled:
            return not (result.is_error and self._script)
        if result.is_error and step.call not in self._clean.errors:
            return False
        clean = self._clean.results.get(step.call)
        return clean is None or not says_something_new(result.text.replace(nonce, " "), clean)

    def _was_dropped(self, step: Step, failures: int, nonce: str) -> bool:
        """An agent that keeps no history would be told to make the same first call for ever."""
        self._openings[nonce, step.call] += not failures
        return self._openings[nonce, step.call] > _UNSEEN_CALLS_MAX * (3 if self.is_troubled else 1)

    def _results(self, turns: Sequence[Turn], nonce: str) -> Iterator[tuple[str, ToolResult]]:
        """Those since the request. Some frameworks show a call and its result as plain text."""
        results: list[tuple[str, ToolResult]] = []
        names, quoted, is_named = dict[str, str](), list[str](), False
        for before, turn in zip([None, *turns], turns, strict=False):
            if isinstance(turn, Assistant):
                names.update((call.id, call.name) for call in turn.calls)
                ids = [] if turn.calls else re.findall(r"call_[0-9a-f]{16}", turn.text)
                quoted = [self._issued[it] for it in ids if it in self._issued]
            elif isinstance(turn, ToolResult):
                results.append((names.get(turn.call_id, ""), turn))
            elif quoted:
                results += [(name, ToolResult("", turn.text)) for name in quoted]
                quoted = []
            elif nonce in turn.text or (not is_named and isinstance(before, Assistant | User)):
                results, is_named = [], nonce in turn.text
        return iter(results)

    def _take(self, step: Step, prompt: Prompt, nonce: str) -> Assistant:
        if step.call:
            return Assistant(calls=[self._call(step.call, with_nonce(step.arguments, nonce))])
        said = with_nonce(step.say, nonce)
        if step.say == DONE:
            return self._answer(said, prompt, nonce)
        return Assistant(said if isinstance(said, str) else canonical_bytes(said).decode())

    def _answer(self, text: str, prompt: Prompt, nonce: str) -> Assistant:
        """In whichever form the agent asks for."""

        def fitted(schema: dict[str, object]) -> dict[str, object]:
            value = Sampler(schema, nonce, text).sample(schema) if schema else {"answer": text}
            fields = value if isinstance(value, dict) else {"answer": value}
            return {name: text != GIVE_UP if it is True else it for name, it in fields.items()}

        if tool := next((tool for tool in prompt.chat.tools if _is_for_answering(tool, prompt)), None):
            return Assistant(calls=[self._call(tool.name, fitted(tool.schema))])
        if prompt.answer_schema is not None:
            return Assistant(msgspec.json.encode(fitted(prompt.answer_schema)).decode())
        return Assistant(text)

    def _call(self, name: str, arguments: dict[str, object]) -> ToolCall:
        call = ToolCall(f"call_{secrets.token_hex(8)}", name, arguments)
        self._issued[call.id] = name
        return call


def _is_for_answering(tool: Tool, prompt: Prompt) -> bool:
    """A tool for structured output is named after its class, and the model is made to call something."""
    return bool(_ANSWERING.search(tool.name)) or (
        prompt.tool_choice in ("required", tool.name) and tool.name[:1].isupper()
    )
