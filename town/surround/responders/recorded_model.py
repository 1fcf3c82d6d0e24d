"""A played model that does what the recorded one did. When a tool fails, it acts as any played model does."""

from collections.abc import Sequence

from town.agents.models.chat import Assistant, ToolResult, User
from town.surround.checks.words import GIVE_UP, says_something_new, words_of
from town.surround.faults import MODEL
from town.surround.profile import Step, SurroundProfile
from town.surround.recording.format import Script
from town.surround.responders.model import DONE, Memory, Model
from town.surround.responders.recorded import Playbacks
from town.surround.wires.models import Prompt


class RecordedModel(Model):
    def __init__(
        self,
        profile: SurroundProfile,
        allowed: Sequence[str] | None,
        clean: Memory | None,
        playbacks: Playbacks,
    ) -> None:
        super().__init__(profile, allowed, clean)
        self._playbacks, self._library = playbacks, playbacks.library
        self._say: str | None = None
        self._turns: list[list[Step]] | None = None
        """None while it improvises."""
        self._asked: dict[str, object] = {}
        """The arguments of each call in the prompt, by its id."""

    def turn(self, prompt: Prompt, nonce: str) -> Assistant:
        heard = [it.text.replace(nonce, " ") for it in prompt.chat.turns if isinstance(it, User)][-1:]
        self.memory.heard.update(words_of("".join(heard)))
        script = self._follow(prompt, nonce)
        if script and self._clean and self.is_troubled:
            # If it is told of trouble in plain text, or has lost a tool, the recorded answer would be a lie.
            is_news = not script.turns and says_something_new("".join(heard), self._clean.heard)
            needed = {use.call for uses in script.turns for use in uses} & self._clean.offered
            if is_news or needed - {tool.name for tool in prompt.chat.tools}:
                return self._answer(GIVE_UP, prompt, nonce)
        return super().turn(prompt, nonce)

    def every_tool(self, prompt: Prompt, nonce: str) -> Assistant:
        self._follow(prompt, nonce)
        return super().every_tool(prompt, nonce)

    def _follow(self, prompt: Prompt, nonce: str) -> Script | None:
        script, live = self._script_for(prompt, nonce), self._playbacks.of(nonce).aliases.as_live
        self._turns, self._say = None, None
        if script is not None:
            self._turns = [[Step(it.call, live(it.arguments)) for it in uses] for uses in script.turns]
            self._say = live(script.say)
        said = (turn for turn in prompt.chat.turns if isinstance(turn, Assistant))
        self._asked = {call.id: call.arguments for turn in said for call in turn.calls}
        return script

    def _script_for(self, prompt: Prompt, nonce: str) -> Script | None:
        """That of its last message, or else the one that has most words in common with the prompt."""
        scripts, text = self._library.recording.model, self._text_of(prompt, nonce)
        if same := self._library.scripts.like("", text):
            return scripts[same[0]]
        words, offered = set(words_of(text)), {tool.name for tool in prompt.chat.tools}
        if self._clean is None or not self.is_troubled:
            scripts = [it for it in scripts if all(use.call in offered for uses in it.turns for use in uses)]
        likeness = [_likeness(words, set(words_of(f"{it.system}\n{it.asked}"))) for it in scripts]
        if max(likeness, default=0) < 1 and not self.is_troubled:
            self._library.missed.add(MODEL)
        return scripts[likeness.index(max(likeness))] if scripts else None

    def _text_of(self, prompt: Prompt, nonce: str) -> str:
        asked = "".join([it.text for it in prompt.chat.turns if isinstance(it, User)][-1:])
        playback = self._playbacks.of(nonce)
        return playback.aliases.as_recorded(playback.scrub.text(f"{prompt.chat.system}\n{asked}"))

    def _steps(self, prompt: Prompt, nonce: str) -> list[Step]:
        if self._turns is None:
            return super()._steps(prompt, nonce)
        return [step for steps in self._turns for step in steps]

    def _settle(self, step: Step, results: list[tuple[str, ToolResult]], nonce: str) -> tuple[bool, int]:
        """Two calls to one tool are told apart by their arguments."""
        others = [it.arguments for steps in self._turns or () for it in steps if it.call == step.call]
        others = [it for it in others if it != step.arguments]
        own = [it for it in results if self._asked.get(it[1].call_id) not in others]
        results[:] = [it for it in results if self._asked.get(it[1].call_id) in others]
        outcome = super()._settle(step, own, nonce)
        results += own
        return outcome

    def _was_dropped(self, step: Step, failures: int, nonce: str) -> bool:
        return self._turns is None and super()._was_dropped(step, failures, nonce)

    def _take(self, step: Step, prompt: Prompt, nonce: str) -> Assistant:
        if step.say == DONE and self._say is not None:
            return Assistant(self._say)
        steps = next((it for it in self._turns or () if it[0] is step), None)
        made = [(name, self._asked.get(it.call_id)) for name, it in self._results(prompt.chat.turns, nonce)]
        if steps and not any((it.call, it.arguments) in made for it in steps[1:]):
            return Assistant(calls=[self._call(it.call, it.arguments) for it in steps])
        return super()._take(step, prompt, nonce)


def _likeness(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1
