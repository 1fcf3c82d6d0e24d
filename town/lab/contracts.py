"""What each layer promises, as small tests that any plugin can be put through.

`town layers --check` runs them. From a test of your own: `assert not broken_promises("trust", MyTrust)`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from actors import Stalled
from town.lab.contract_fixture import SCENARIO, Broken, Fixture
from town.lab.errors import RunStopped
from town.lab.layers.interfaces import Layers
from town.lab.plugins import Catalog
from town.lab.values import encode_sorted

_Promise = Callable[[Fixture, Layers], None]
PROMISES: defaultdict[str, list[_Promise]] = defaultdict(list)


def _promise(layer: str) -> Callable[[_Promise], None]:
    return PROMISES[layer].append


def broken_promises(layer: str, plugin: type, catalog: Catalog | None = None) -> list[str]:
    """A sentence for each promise that the plugin breaks."""
    catalog = catalog or Catalog()
    broken = []
    for promise in PROMISES[layer]:
        try:
            with catalog.watch(SCENARIO.turn_timeout, lambda: None):
                fixture = Fixture(layer, plugin)
                promise(fixture, fixture.world.layers)
        except Broken as error:
            broken.append(f'It breaks the promise "{error}".')
        except (Exception, Stalled, RunStopped) as error:
            broken.append(f"Raised {catalog.explain(error)}.")
    return list(dict.fromkeys(broken))


@_promise("transport")
def _delivers_and_injects(fixture: Fixture, layers: Layers) -> None:
    sent = [layers.communication.envelope("ann", "bob", kind, {"n": 1}, None) for kind in ("hello", "doomed")]
    signed = sent[0].signed_bytes()
    for envelope in sent:
        layers.transport.send("ann", "bob", envelope)
    arrived = [envelope.signed_bytes() for envelope in fixture.arrivals()]
    fixture.require(arrived == [signed], "an envelope arrives once and unchanged, unless a fault drops it")
    fixture.emitted("message_dropped", sent[1].message_id, faults=[0])


@_promise("communication")
def _addresses_and_threads(fixture: Fixture, layers: Layers) -> None:
    first, second = (layers.communication.envelope("ann", "bob", "ask", {"n": 1}, None) for _ in range(2))
    reply = layers.communication.envelope("bob", "ann", "answer", {}, first.conversation)
    fixture.require(
        (first.sender, first.to, first.kind, first.body) == ("ann", "bob", "ask", {"n": 1}),
        "an envelope holds what it was given",
    )
    fixture.require(
        len({first.message_id, second.message_id, reply.message_id}) == 3, "each message has its own id"
    )
    fixture.require(
        reply.conversation == first.conversation != second.conversation, "only a reply shares a conversation"
    )


@_promise("identity")
def _keeps_keys_apart(fixture: Fixture, layers: Layers) -> None:
    key = layers.identity.key
    fixture.require(
        isinstance(key("ann"), bytes) and key("ann") == key("ann") != key("bob"),
        "each agent has one key of its own",
    )
    fixture.require(key("nobody") is None, "a stranger has no key")
    card = layers.identity.card("ann", ["sell"], {})
    fixture.require(
        (card["name"], card["capabilities"]) == ("ann", ["sell"]), "a card names its agent and capabilities"
    )
    fixture.emitted("identity_created", "ann")


@_promise("registry")
def _lists_only_verified_cards(fixture: Fixture, layers: Layers) -> None:
    for name, signer in (("ann", "ann"), ("ann", "ann"), ("bob", "eve")):
        card = layers.identity.card(name, ["sell"], {})
        layers.registry.publish(signer, card, layers.auth.sign_as(signer, encode_sorted(card)))
    fixture.require(
        list(layers.registry.names_with("sell")) == ["ann"],
        "a verified card is listed once, and a forged one never",
    )
    fixture.require(not layers.registry.names_with("buy"), "a capability that nobody offers has no names")
    fixture.require(
        [card["verified"] for card in layers.registry.lookup("sell", True)] == [True, False],
        "lookup marks each card",
    )
    fixture.emitted("card_registered", "ann")
    fixture.emitted("card_unverified", "bob")


@_promise("auth")
def _catches_forgery(fixture: Fixture, layers: Layers) -> None:
    signature, verify = layers.auth.sign_as("ann", b"pay 1"), layers.auth.verify
    fixture.require(verify("ann", b"pay 1", signature, "m1"), "an honest signature verifies")
    fixture.require(not verify("ann", b"pay 9", signature, "m2"), "a changed payload fails")
    fixture.require(not verify("bob", b"pay 1", signature, "m3"), "another agent's signature fails")
    fixture.require(
        not any(verify(name, b"pay 1", junk, "m4") for name in ("ann", "nobody") for junk in ("", "é")),
        "junk fails",
    )
    fixture.emitted("signature_invalid", "m2")


@_promise("trust")
def _follows_receipts(fixture: Fixture, layers: Layers) -> None:
    good, bad = (
        layers.data_facts.attest("ann", "bob", "order", "good"),
        layers.data_facts.attest("ann", "eve", "order", "bad"),
    )
    fixture.refuses("a rating on another's receipt", layers.trust.update, "eve", "bob", "good", good)
    layers.trust.update("ann", "bob", "good", good)
    layers.trust.update("ann", "eve", "bad", bad)
    fixture.require(
        layers.trust.score("bob") > layers.trust.score("eve"), "a good outcome ranks above a bad one"
    )
    fixture.refuses("counting a receipt twice", layers.trust.update, "ann", "bob", "good", good)
    fixture.emitted(
        "reputation_updated",
        "bob",
        observer="ann",
        outcome="good",
        receipt_id=good,
        score=layers.trust.score("bob"),
    )


@_promise("payments")
def _transfers(fixture: Fixture, layers: Layers) -> None:
    payments = layers.payments
    payments.transfer("ann", "bob", 300, "rent")
    fixture.refuses("an overdraft", payments.transfer, "ann", "bob", 701, "more")
    fixture.refuses("paying a stranger", payments.transfer, "ann", "nobody", 1, "lost")
    fixture.require(
        (payments.balance("ann"), payments.balance("bob"), payments.total()) == (700, 1300, 3000),
        "a transfer conserves money",
    )
    fixture.emitted("account_opened", "ann", balance_cents=1000)
    fixture.emitted("payment_settled", "rent", **{"from": "ann", "to": "bob", "cents": 300})


@_promise("payments")
def _holds_in_escrow(fixture: Fixture, layers: Layers) -> None:
    payments = layers.payments
    payments.hold("ann", 400, "kept")
    payments.hold("ann", 100, "returned")
    fixture.require(
        (payments.balance("ann"), payments.held("kept"), payments.total()) == (500, 400, 3000),
        "escrow counts in the total",
    )
    payments.release("kept", "bob")
    payments.refund("returned")
    fixture.refuses("a second release", payments.release, "kept", "bob")
    fixture.refuses("a refund after release", payments.refund, "kept")
    fixture.refuses("using a reference again", payments.hold, "ann", 1, "kept")
    fixture.require(
        (payments.balance("ann"), payments.balance("bob"), payments.held("kept")) == (600, 1400, 0),
        "escrow pays out exactly once",
    )
    for kind, ref, cents in (
        ("escrow_held", "kept", 400),
        ("escrow_released", "kept", 400),
        ("escrow_refunded", "returned", 100),
    ):
        fixture.emitted(kind, ref, **{"from": "ann", "cents": cents})


@_promise("coordination")
def _awards_the_best_bid(fixture: Fixture, layers: Layers) -> None:
    tenders = layers.coordination
    rules: list[tuple[Any, str]] = [("highest", "eve"), ("lowest", "bob")]
    for rule, winner in rules:
        tenders.announce("ann", rule, {}, rule)
        fixture.require(tenders.award(rule) is None, "a task with no bids is not awarded")
        fixture.require(
            tenders.bid(rule, "bob", 100) and tenders.bid(rule, "eve", 200), "a bid counts until the award"
        )
        fixture.require((tenders.award(rule) or {}).get("winner") == winner, f"the {rule} bid wins")
        fixture.require(not tenders.bid(rule, "ann", 150), "a late bid is rejected")
        fixture.emitted("task_announced", rule, issuer="ann", spec={})
        fixture.emitted("bid_placed", rule, bidder="bob", cents=100)
        fixture.emitted("task_awarded", rule, winner=winner)


@_promise("negotiation")
def _agrees_in_turns(fixture: Fixture, layers: Layers) -> None:
    talks = layers.negotiation
    deal = talks.start("ann", "bob", "widget")
    talks.offer(deal, "ann", 80)
    fixture.refuses("accepting one's own offer", talks.accept, deal, "ann")
    fixture.refuses("an outsider's offer", talks.offer, deal, "eve", 1)
    talks.offer(deal, "bob", 90)
    talks.accept(deal, "ann")
    fixture.refuses("an offer after agreement", talks.offer, deal, "ann", 1)
    agreed = {
        "buyer": "ann",
        "seller": "bob",
        "subject": "widget",
        "status": "agreed",
        "by": "bob",
        "cents": 90,
    }
    fixture.require(agreed.items() <= (talks.terms(deal) or {}).items(), "the terms are those last offered")
    fixture.emitted("negotiation_started", deal, buyer="ann", seller="bob", subject="widget")
    fixture.emitted("offer_accepted", deal, by="ann", cents=90)


@_promise("memory")
def _remembers_apart(fixture: Fixture, layers: Layers) -> None:
    for value in (1, {"seller": ["bob"]}):
        layers.memory.remember("ann", "key", value)
        fixture.require(layers.memory.recall("ann", "key") == value, "the last value written is recalled")
    fixture.require(layers.memory.recall("bob", "key") is None, "one agent's memory is not another's")
    fixture.emitted("memory_written", "ann", key="key")


@_promise("privacy")
def _redacts_at_any_depth(fixture: Fixture, layers: Layers) -> None:
    record = [{"shown": 1, "deep": [{"pin": "7391"}]}]
    shown = layers.privacy.redact(record)
    fixture.require(
        shown == [{"shown": 1, "deep": [{"pin": "[redacted]"}]}],
        "a declared field, and no other, becomes [redacted]",
    )
    fixture.require(b"7391" in encode_sorted(record), "the record that it is given stays as it is")


@_promise("data_facts")
def _keeps_receipts(fixture: Fixture, layers: Layers) -> None:
    first, second = (layers.data_facts.attest("ann", "bob", "order", "good") for _ in range(2))
    receipt = layers.data_facts.receipt(first) or {}
    fixture.require(
        first != second and len(layers.data_facts.about("bob")) == 2,
        "each attestation is a record of its own",
    )
    fixture.require(
        {"observer": "ann", "subject": "bob", "value": "good"}.items() <= receipt.items(),
        "a receipt says who saw what",
    )
    fixture.require(receipt.get("signature"), "a receipt is signed")
    fixture.emitted("receipt_attested", "bob", receipt_id=first, observer="ann", value="good")
