"""What each layer promises, as small tests that any plugin can be put through.

`town layers --check` runs them. From a test of your own: `assert not broken_promises("trust", MyTrust)`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from actors import Stalled
from town.lab.errors import Refused, RunStopped
from town.lab.faults import Drop
from town.lab.layers import DEFAULT_LAYERS, STOCK_LAYERS
from town.lab.layers.interfaces import Envelope, Layers
from town.lab.plugins import Catalog
from town.lab.recorder import MemorySink
from town.lab.scenario import AgentEntry, Scenario
from town.lab.values import encode_sorted
from town.lab.world import World

_SCENARIO = Scenario(
    name="contract",
    agents=[AgentEntry("ann", "any"), AgentEntry("bob", "any"), AgentEntry("eve", "any")],
    faults=[Drop(kind="doomed")],
    redact_fields=["pin"],
)


class _Broken(Exception):
    pass


class _Bench:
    """A town of ann, bob and eve, with 1,000 cents each and stock layers all round the one under test."""

    def __init__(self, layer: str, plugin: type) -> None:
        self._sink = MemorySink()
        self.world = World(_SCENARIO, self._sink, guarded=True)
        self.world.build_layers(
            {name: STOCK_LAYERS[name][stock] for name, stock in DEFAULT_LAYERS.items()} | {layer: plugin}
        )
        for entry in _SCENARIO.agents:
            self.world.layers.identity.create(entry.name)
            self.world.layers.payments.open_account(entry.name, 1000)

    def require(self, holds: object, promise: str) -> None:
        if not holds:
            raise _Broken(promise)

    def refuses(self, what: str, operation: Callable[..., object], *args: object) -> None:
        try:
            operation(*args)
        except Refused:
            return
        raise _Broken(f"{what} raises Refused")

    def emitted(self, kind: str, subject: str, /, **detail: object) -> None:
        self.world.recorder.flush()
        events = (event for event in self._sink.events() if (event.kind, event.subject) == (kind, subject))
        self.require(
            any(detail.items() <= event.detail.items() for event in events),
            f"it emits {kind} about {subject} with {detail}",
        )

    def arrivals(self) -> list[Envelope]:
        found = []
        for item in self.world.timeline.until(1000):
            if isinstance(item, Envelope):
                found.append(item)
            else:
                item()
        return found


_Promise = Callable[[_Bench, Layers], None]
PROMISES: defaultdict[str, list[_Promise]] = defaultdict(list)


def _promise(layer: str) -> Callable[[_Promise], None]:
    return PROMISES[layer].append


def broken_promises(layer: str, plugin: type, catalog: Catalog | None = None) -> list[str]:
    """A sentence for each promise that the plugin breaks."""
    catalog = catalog or Catalog()
    broken = []
    for promise in PROMISES[layer]:
        try:
            with catalog.watch(_SCENARIO.turn_timeout, lambda: None):
                bench = _Bench(layer, plugin)
                promise(bench, bench.world.layers)
        except _Broken as error:
            broken.append(f'It breaks the promise "{error}".')
        except (Exception, Stalled, RunStopped) as error:
            broken.append(f"Raised {catalog.explain(error)}.")
    return list(dict.fromkeys(broken))


@_promise("transport")
def _delivers_and_injects(bench: _Bench, layers: Layers) -> None:
    sent = [layers.communication.envelope("ann", "bob", kind, {"n": 1}, None) for kind in ("hello", "doomed")]
    signed = sent[0].signed_bytes()
    for envelope in sent:
        layers.transport.send("ann", "bob", envelope)
    arrived = [envelope.signed_bytes() for envelope in bench.arrivals()]
    bench.require(arrived == [signed], "an envelope arrives once and unchanged, unless a fault drops it")
    bench.emitted("message_dropped", sent[1].message_id, faults=[0])


@_promise("communication")
def _addresses_and_threads(bench: _Bench, layers: Layers) -> None:
    first, second = (layers.communication.envelope("ann", "bob", "ask", {"n": 1}, None) for _ in range(2))
    reply = layers.communication.envelope("bob", "ann", "answer", {}, first.conversation)
    bench.require(
        (first.sender, first.to, first.kind, first.body) == ("ann", "bob", "ask", {"n": 1}),
        "an envelope holds what it was given",
    )
    bench.require(
        len({first.message_id, second.message_id, reply.message_id}) == 3, "each message has its own id"
    )
    bench.require(
        reply.conversation == first.conversation != second.conversation, "only a reply shares a conversation"
    )


@_promise("identity")
def _keeps_keys_apart(bench: _Bench, layers: Layers) -> None:
    key = layers.identity.key
    bench.require(
        isinstance(key("ann"), bytes) and key("ann") == key("ann") != key("bob"),
        "each agent has one key of its own",
    )
    bench.require(key("nobody") is None, "a stranger has no key")
    card = layers.identity.card("ann", ["sell"], {})
    bench.require(
        (card["name"], card["capabilities"]) == ("ann", ["sell"]), "a card names its agent and capabilities"
    )
    bench.emitted("identity_created", "ann")


@_promise("registry")
def _lists_only_verified_cards(bench: _Bench, layers: Layers) -> None:
    for name, signer in (("ann", "ann"), ("ann", "ann"), ("bob", "eve")):
        card = layers.identity.card(name, ["sell"], {})
        layers.registry.publish(signer, card, layers.auth.sign_as(signer, encode_sorted(card)))
    bench.require(
        list(layers.registry.names_with("sell")) == ["ann"],
        "a verified card is listed once, and a forged one never",
    )
    bench.require(not layers.registry.names_with("buy"), "a capability that nobody offers has no names")
    bench.require(
        [card["verified"] for card in layers.registry.lookup("sell", True)] == [True, False],
        "lookup marks each card",
    )
    bench.emitted("card_registered", "ann")
    bench.emitted("card_unverified", "bob")


@_promise("auth")
def _catches_forgery(bench: _Bench, layers: Layers) -> None:
    signature, verify = layers.auth.sign_as("ann", b"pay 1"), layers.auth.verify
    bench.require(verify("ann", b"pay 1", signature, "m1"), "an honest signature verifies")
    bench.require(not verify("ann", b"pay 9", signature, "m2"), "a changed payload fails")
    bench.require(not verify("bob", b"pay 1", signature, "m3"), "another agent's signature fails")
    bench.require(
        not any(verify(name, b"pay 1", junk, "m4") for name in ("ann", "nobody") for junk in ("", "é")),
        "junk fails",
    )
    bench.emitted("signature_invalid", "m2")


@_promise("trust")
def _follows_receipts(bench: _Bench, layers: Layers) -> None:
    good, bad = (
        layers.data_facts.attest("ann", "bob", "order", "good"),
        layers.data_facts.attest("ann", "eve", "order", "bad"),
    )
    bench.refuses("a rating on another's receipt", layers.trust.update, "eve", "bob", "good", good)
    layers.trust.update("ann", "bob", "good", good)
    layers.trust.update("ann", "eve", "bad", bad)
    bench.require(
        layers.trust.score("bob") > layers.trust.score("eve"), "a good outcome ranks above a bad one"
    )
    bench.refuses("counting a receipt twice", layers.trust.update, "ann", "bob", "good", good)
    bench.emitted(
        "reputation_updated",
        "bob",
        observer="ann",
        outcome="good",
        receipt_id=good,
        score=layers.trust.score("bob"),
    )


@_promise("payments")
def _transfers(bench: _Bench, layers: Layers) -> None:
    payments = layers.payments
    payments.transfer("ann", "bob", 300, "rent")
    bench.refuses("an overdraft", payments.transfer, "ann", "bob", 701, "more")
    bench.refuses("paying a stranger", payments.transfer, "ann", "nobody", 1, "lost")
    bench.require(
        (payments.balance("ann"), payments.balance("bob"), payments.total()) == (700, 1300, 3000),
        "a transfer conserves money",
    )
    bench.emitted("account_opened", "ann", balance_cents=1000)
    bench.emitted("payment_settled", "rent", **{"from": "ann", "to": "bob", "cents": 300})


@_promise("payments")
def _holds_in_escrow(bench: _Bench, layers: Layers) -> None:
    payments = layers.payments
    payments.hold("ann", 400, "kept")
    payments.hold("ann", 100, "returned")
    bench.require(
        (payments.balance("ann"), payments.held("kept"), payments.total()) == (500, 400, 3000),
        "escrow counts in the total",
    )
    payments.release("kept", "bob")
    payments.refund("returned")
    bench.refuses("a second release", payments.release, "kept", "bob")
    bench.refuses("a refund after release", payments.refund, "kept")
    bench.refuses("using a reference again", payments.hold, "ann", 1, "kept")
    bench.require(
        (payments.balance("ann"), payments.balance("bob"), payments.held("kept")) == (600, 1400, 0),
        "escrow pays out exactly once",
    )
    for kind, ref, cents in (
        ("escrow_held", "kept", 400),
        ("escrow_released", "kept", 400),
        ("escrow_refunded", "returned", 100),
    ):
        bench.emitted(kind, ref, **{"from": "ann", "cents": cents})


@_promise("coordination")
def _awards_the_best_bid(bench: _Bench, layers: Layers) -> None:
    tenders = layers.coordination
    rules: list[tuple[Any, str]] = [("highest", "eve"), ("lowest", "bob")]
    for rule, winner in rules:
        tenders.announce("ann", rule, {}, rule)
        bench.require(tenders.award(rule) is None, "a task with no bids is not awarded")
        bench.require(
            tenders.bid(rule, "bob", 100) and tenders.bid(rule, "eve", 200), "a bid counts until the award"
        )
        bench.require((tenders.award(rule) or {}).get("winner") == winner, f"the {rule} bid wins")
        bench.require(not tenders.bid(rule, "ann", 150), "a late bid is rejected")
        bench.emitted("task_announced", rule, issuer="ann", spec={})
        bench.emitted("bid_placed", rule, bidder="bob", cents=100)
        bench.emitted("task_awarded", rule, winner=winner)


@_promise("negotiation")
def _agrees_in_turns(bench: _Bench, layers: Layers) -> None:
    talks = layers.negotiation
    deal = talks.start("ann", "bob", "widget")
    talks.offer(deal, "ann", 80)
    bench.refuses("accepting one's own offer", talks.accept, deal, "ann")
    bench.refuses("an outsider's offer", talks.offer, deal, "eve", 1)
    talks.offer(deal, "bob", 90)
    talks.accept(deal, "ann")
    bench.refuses("an offer after agreement", talks.offer, deal, "ann", 1)
    agreed = {
        "buyer": "ann",
        "seller": "bob",
        "subject": "widget",
        "status": "agreed",
        "by": "bob",
        "cents": 90,
    }
    bench.require(agreed.items() <= (talks.terms(deal) or {}).items(), "the terms are those last offered")
    bench.emitted("negotiation_started", deal, buyer="ann", seller="bob", subject="widget")
    bench.emitted("offer_accepted", deal, by="ann", cents=90)


@_promise("memory")
def _remembers_apart(bench: _Bench, layers: Layers) -> None:
    for value in (1, {"seller": ["bob"]}):
        layers.memory.remember("ann", "key", value)
        bench.require(layers.memory.recall("ann", "key") == value, "the last value written is recalled")
    bench.require(layers.memory.recall("bob", "key") is None, "one agent's memory is not another's")
    bench.emitted("memory_written", "ann", key="key")


@_promise("privacy")
def _redacts_at_any_depth(bench: _Bench, layers: Layers) -> None:
    record = [{"shown": 1, "deep": [{"pin": "7391"}]}]
    shown = layers.privacy.redact(record)
    bench.require(
        shown == [{"shown": 1, "deep": [{"pin": "[redacted]"}]}],
        "a declared field, and no other, becomes [redacted]",
    )
    bench.require(b"7391" in encode_sorted(record), "the record that it is given stays as it is")


@_promise("data_facts")
def _keeps_receipts(bench: _Bench, layers: Layers) -> None:
    first, second = (layers.data_facts.attest("ann", "bob", "order", "good") for _ in range(2))
    receipt = layers.data_facts.receipt(first) or {}
    bench.require(
        first != second and len(layers.data_facts.about("bob")) == 2,
        "each attestation is a record of its own",
    )
    bench.require(
        {"observer": "ann", "subject": "bob", "value": "good"}.items() <= receipt.items(),
        "a receipt says who saw what",
    )
    bench.require(receipt.get("signature"), "a receipt is signed")
    bench.emitted("receipt_attested", "bob", receipt_id=first, observer="ann", value="good")
