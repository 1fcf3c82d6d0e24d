"""The stock memory, data_facts and trust layers."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from protocol.records import Json
from town.lab.errors import Denied
from town.lab.layers.interfaces import Outcome
from town.lab.values import encode_sorted

if TYPE_CHECKING:
    from town.lab.world import World


class KeyValueMemory:
    """Keeps each agent's values apart, across its crashes. Events name the key, never the value."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._values: defaultdict[str, Json] = defaultdict(dict)

    def remember(self, agent: str, key: str, value: Any) -> None:
        self._values[agent][key] = value
        self.world.record("memory", "memory_written", agent, {"key": key})

    def recall(self, agent: str, key: str) -> Any:
        return self._values[agent].get(key)


class Receipts:
    """Signs each record as its observer: one observer, one subject, one time."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._receipts: dict[str, Json] = {}
        self._about: defaultdict[str, list[Json]] = defaultdict(list)
        self._attested: Counter[str] = Counter()

    def attest(self, observer: str, subject: str, claim: str, value: Any) -> str:
        self._attested[observer] += 1
        receipt_id = f"{observer}/r{self._attested[observer]}"
        detail = {"receipt_id": receipt_id, "observer": observer, "claim": claim, "value": value}
        receipt = detail | {"subject": subject, "at": self.world.now}
        receipt["signature"] = self.world.layers.auth.sign_as(observer, encode_sorted(receipt))
        self._receipts[receipt_id] = receipt
        self._about[subject].append(receipt)
        self.world.record("data_facts", "receipt_attested", subject, detail)
        return receipt_id

    def receipt(self, receipt_id: str) -> Json | None:
        return self._receipts.get(receipt_id)

    def about(self, subject: str) -> list[Json]:
        return self._about.get(subject, [])


class Reputation:
    """A score is the number of good receipts less the number of bad ones. Each receipt counts once."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.scores: dict[str, float] = {}
        self._counted: set[str] = set()

    def score(self, name: str) -> float:
        return self.scores.get(name, 0)

    def update(self, observer: str, subject: str, outcome: Outcome, receipt_id: str) -> None:
        receipt = self.world.layers.data_facts.receipt(receipt_id)
        if receipt is None or [receipt[key] for key in ("observer", "subject", "value")] != [
            observer,
            subject,
            outcome,
        ]:
            raise Denied("you hold no receipt for that subject and outcome")
        if receipt_id in self._counted:
            raise Denied("the receipt is already counted")
        self._counted.add(receipt_id)
        score = self.scores[subject] = self.next_score(self.score(subject), outcome)
        detail = {"observer": observer, "outcome": outcome, "receipt_id": receipt_id, "score": score}
        self.world.record("trust", "reputation_updated", subject, detail)

    def next_score(self, score: float, outcome: Outcome) -> float:
        return score + (1 if outcome == "good" else -1)
