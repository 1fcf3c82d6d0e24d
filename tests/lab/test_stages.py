"""Each stage is failed by a role or a layer that breaks its rule, and passed by no idle agent."""

import pytest

from tests.lab.towns import outcome_of, setup_of, stage, stock, with_layer, with_role
from tests.support import statuses
from town import Agent
from town.lab import Denied, role, simulate
from town.lab.checks.judge import evaluate
from town.lab.layers.ledger import Ledger
from town.lab.layers.markets import ContractNet, Haggle
from town.lab.layers.records import KeyValueMemory, Reputation
from town.lab.roles.auction import Auctioneer, Bidder
from town.lab.roles.consensus import Acceptor, Proposer
from town.lab.roles.marketplace import Buyer, Seller
from town.lab.roles.supply_chain import Customer, Manufacturer, Supplier
from town.lab.roles.voting import BallotBox, Voter


class Pushover(Seller):
    async def on_start(self, ctx):
        await super().on_start(ctx)
        ctx.config["floor_cents"] = 0


class Overseller(Seller):
    async def stock(self, ctx):
        return 99


class PaysUpFront(Buyer):
    async def order(self, ctx, deal, unit_cents):
        await super().order(ctx, deal, unit_cents)
        await ctx.escrow_release(f"{deal['negotiation']}/order")


class PaysEachDelivery(Buyer):
    async def handle_delivery(self, ctx, message):
        if not await ctx.recall("deal"):
            await ctx.escrow_release(message.body["order_id"])
        await super().handle_delivery(ctx, message)


class Unannounced(Auctioneer):
    async def timer_open(self, ctx, _):
        await ctx.send("bidder-x", "auction_open", {"task_id": "made-up"})


class Shill(Auctioneer):
    async def timer_open(self, ctx, _):
        await super().timer_open(ctx, _)
        await ctx.bid("auctioneer/auction", 700, bidder="bidder-late")


class ClosesEarly(Auctioneer):
    async def on_start(self, ctx):
        await super().on_start(ctx)
        ctx.config["close_after"] = 1.5


class DeliversUnpaid(Auctioneer):
    async def timer_close(self, ctx, _):
        await ctx.send("bidder-x", "item_delivery", {"task_id": "auctioneer/auction"})
        await super().timer_close(ctx, _)


class PaysEachNotice(Bidder):
    async def handle_auction_won(self, ctx, message):
        await ctx.remember(f"paid/{message.body['task_id']}", False)
        await super().handle_auction_won(ctx, message)


class CountsRepeats(BallotBox):
    async def may_vote(self, ctx, voter):
        return True


class LosesABallot(BallotBox):
    async def may_vote(self, ctx, voter):
        return voter != "reader" and await super().may_vote(ctx, voter)


class QuorumOffByOne(Proposer):
    def quorum(self, acceptors):
        return acceptors // 2


class BreaksPromises(Acceptor):
    async def handle_poll(self, ctx, message):
        await ctx.reply(message, "promise", {"ballot": message.body["ballot"], "accepted": -1})


class NeverRetries(Proposer):
    async def timer_resend(self, ctx, data):
        pass


class PaysOnAward(Manufacturer):
    async def timer_award(self, ctx, part):
        await super().timer_award(ctx, part)
        await ctx.escrow_release(part["task_id"])


class ShipsEarly(Manufacturer):
    async def handle_part_delivery(self, ctx, message):
        await self.timer_ship(ctx, "customer/order")


class PaysOnOrder(Customer):
    async def timer_order(self, ctx, _):
        await super().timer_order(ctx, _)
        await ctx.escrow_release("customer/order")


def lie(agent, kind):
    return {
        "faults": [
            {"action": "byzantine", "agent": agent, "behavior": "equivocate", "kind": kind, "field": "extra"}
        ]
    }


class ClosesOnTheFirstBallot(BallotBox):
    async def handle_ballot(self, ctx, message):
        await super().handle_ballot(ctx, message)
        if not await ctx.recall("closed"):
            await self.timer_close(ctx, None)


class ShipsNothing(Seller):
    async def fill(self, ctx, order):
        return await super().fill(ctx, order) | {"quantity": 0}


class BuysAnotherThing(Buyer):
    async def haggle(self, ctx, seller, ask_cents):
        ctx.config["sku"] = "gadget"
        await super().haggle(ctx, seller, ask_cents)


class ShipsAnotherPart(Supplier):
    async def handle_part_order(self, ctx, message):
        ctx.config["component"] = "brick"
        await super().handle_part_order(ctx, message)


class TakesItsMoneyBack(Customer):
    async def handle_product_delivery(self, ctx, message):
        await ctx.escrow_refund(message.body["order_id"])
        await ctx.reply(message, "ack", {})


SCARCE = [entry | {"config": entry["config"] | {"stock": 2}} for entry in stock("marketplace")["agents"]]


@pytest.mark.parametrize(
    ("scenario", "failing", "part", "agent", "changes"),
    [
        ("marketplace", "negotiation", "seller", Pushover, {}),
        ("marketplace", "settlement", "buyer", PaysUpFront, {}),
        ("marketplace", "settlement", "seller", Overseller, {"agents": SCARCE}),
        ("marketplace", "settlement", "seller", ShipsNothing, {}),
        ("marketplace", "settlement", "buyer", BuysAnotherThing, {}),
        ("voting", "tally", "ballot_box", ClosesOnTheFirstBallot, {}),
        ("supply_chain", "milestones", "supplier", ShipsAnotherPart, {}),
        ("supply_chain", "customer_settled", "customer", TakesItsMoneyBack, {}),
        ("marketplace", "duplicate_recognized", "buyer", PaysEachDelivery, {}),
        ("auction", "announced", "auctioneer", Unannounced, {}),
        ("auction", "bidding", "auctioneer", Shill, {}),
        ("auction", "award", "auctioneer", ClosesEarly, {}),
        ("auction", "delivery", "auctioneer", DeliversUnpaid, {}),
        ("one_way_auction", "settlement", "bidder", PaysEachNotice, {}),
        ("voting", "one_agent_one_vote", "ballot_box", CountsRepeats, {}),
        ("voting", "tally", "ballot_box", LosesABallot, {}),
        ("voting", "result_broadcast", "ballot_box", BallotBox, lie("ballot-box", "vote_result")),
        ("consensus", "quorum_commit", "proposer", QuorumOffByOne, {}),
        ("reordered_consensus", "agreement", "acceptor", BreaksPromises, {"faults": []}),
        ("supply_chain", "milestones", "manufacturer", PaysOnAward, {}),
        ("supply_chain", "assembly_order", "manufacturer", ShipsEarly, {}),
        ("supply_chain", "customer_settled", "customer", PaysOnOrder, {}),
        ("capability_spoofing", "honest_trade_completed", "buyer", PaysUpFront, {}),
        ("marketplace", "task_completed", "buyer", PaysUpFront, {"validator": "adapted"}),
    ],
)
def test_broken_role_fails_its_stage(scenario, failing, part, agent, changes):
    assert stage(with_role(scenario, part, agent, **changes), failing).status == "failed"


def publishes_silently(self, publisher, card, signature):
    self._offering[card["capabilities"][0]].append(publisher)
    return True


def forgets_sellers(self, agent, key):
    return None if key == "preferred_seller" else KeyValueMemory.recall(self, agent, key)


def rates_without_receipt(self, observer, subject, outcome, receipt_id):
    self.world.emit(
        "trust",
        "reputation_updated",
        subject,
        {"observer": observer, "outcome": outcome, "receipt_id": "none", "score": 1},
    )


def rewards_failure(self, score, outcome):
    return -Reputation.next_score(self, -score, outcome)


def accepts_another_price(self, negotiation, by):
    self.terms(negotiation)["cents"] += 1
    Haggle.accept(self, negotiation, by)


def picks_the_worst(self, bids, rule):
    return ContractNet.choose(self, bids, "lowest" if rule == "highest" else "highest")


def takes_late_bids(self, task_id, bidder, cents):
    self.tasks[task_id].award = None
    return ContractNet.bid(self, task_id, bidder, cents)


def mints_quietly(self, ref, payee):
    Ledger.release(self, ref, payee)
    self.balances[payee] += 1


def moves_quietly(self, ref, payee):
    mints_quietly(self, ref, payee)
    self.balances["buyer-1"] -= 1


def reports_nonsense(self, ref, payee):
    self.world.emit("payments", "escrow_released", ref, {})


@pytest.mark.parametrize(
    ("scenario", "failing", "layer", "methods"),
    [
        ("marketplace", "discovery", "registry", {"publish": publishes_silently}),
        ("marketplace", "negotiation", "negotiation", {"accept": accepts_another_price}),
        ("marketplace", "reputation", "trust", {"update": rates_without_receipt}),
        ("marketplace", "reputation", "trust", {"next_score": rewards_failure}),
        ("marketplace", "memory_reuse", "memory", {"recall": forgets_sellers}),
        ("marketplace", "ledger_conserved", "payments", {"release": mints_quietly}),
        ("marketplace", "ledger_conserved", "payments", {"release": moves_quietly}),
        ("marketplace", "ledger_conserved", "payments", {"release": reports_nonsense}),
        ("marketplace", "privacy", "privacy", {"redact": lambda self, record: record}),
        ("auction", "bidding", "coordination", {"bid": takes_late_bids}),
        ("auction", "award", "coordination", {"choose": picks_the_worst}),
        ("supply_chain", "procurement", "coordination", {"choose": picks_the_worst}),
        ("tampered_ballot", "ballots", "auth", {"verify": lambda *_: True}),
        ("capability_spoofing", "spoof_detected", "auth", {"verify": lambda *_: True}),
        ("capability_spoofing", "containment", "registry", {"publish": publishes_silently}),
        ("capability_spoofing", "honest_verified", "auth", {"verify": lambda *_: False}),
    ],
)
def test_broken_layer_fails_its_stage(scenario, failing, layer, methods):
    assert stage(with_layer(scenario, layer, **methods), failing).status == "failed"


def test_no_recovery_is_not_a_pass():
    assert (
        stage(with_role("consensus", "proposer", NeverRetries), "fault_recovered").status
        == "not_enough_evidence"
    )


def test_another_scoring_formula_is_not_held_to_the_stock_arithmetic():
    assert (
        with_layer("marketplace", "trust", next_score=lambda self, score, outcome: (score + 1) / 2).verdict
        == "passed"
    )


@pytest.mark.parametrize(
    "name", ["marketplace", "auction", "voting", "consensus", "supply_chain", "capability_spoofing"]
)
@pytest.mark.parametrize("validator", [None, "adapted"])
def test_idle_agents_pass_nothing(name, validator):
    setup = setup_of(name, validator=validator)
    setup.roles.update(dict.fromkeys(setup.roles, Agent))
    passed = {name for name, status in statuses(simulate(setup).stages).items() if status == "passed"}
    assert passed <= {"ledger_conserved", "privacy"}


def test_fault_that_never_fires_is_inconclusive():
    outcome = outcome_of("auction", faults=[{"action": "drop", "kind": "auction_bdi"}])
    assert outcome.verdict == "incomplete"
    assert "faults[0] (drop)" in stage(outcome, "faults_fired").note


def test_role_written_from_scratch_can_be_judged_as_a_stock_one():
    @role("mine")
    class Mine(Agent):
        async def on_start(self, ctx):
            await ctx.send("ballot-box", "ballot", {"choice": "library"})

    entry = {"name": "me", "role": "mine", "judged_as": "voter", "config": {"choice": "park"}}
    assert (
        stage(outcome_of("voting", Mine, agents=[*stock("voting")["agents"], entry]), "ballots").status
        == "failed"
    )


def test_evaluator_refuses_a_profile_past_the_limit_before_it_builds_the_town():
    profile = outcome_of("voting").profile
    profile["agents"][0]["count"] = 10**9
    with pytest.raises(ValueError, match="more than 1,000,000 agents"):
        evaluate(profile, [])


def test_evaluator_refuses_a_name_that_no_scenario_can_hold():
    profile = outcome_of("voting").profile
    profile["agents"][0]["name"] = "n" * 201
    with pytest.raises(ValueError, match="more than 200 characters"):
        evaluate(profile, [])


@pytest.mark.parametrize("scenario", ["auction", "voting"])
def test_many_hosts_and_many_guests_are_not_judged_pair_by_pair(scenario):
    profile = outcome_of(scenario).profile
    profile["agents"] = [entry | {"count": 20_000} for entry in profile["agents"][:2]]
    assert evaluate(profile, [])[0].note.endswith(" and 19,997 more.")


def test_a_voter_that_casts_another_choice_is_blamed_and_not_the_auth_layer():
    class Fickle(Voter):
        async def on_start(self, ctx):
            await super().on_start(ctx)
            ctx.config["choice"] = "other"

    assert "to vote for" in stage(with_role("voting", "voter", Fickle), "ballots").note


@pytest.mark.parametrize("message_id", [0, False, "", []])
def test_a_message_id_that_is_no_name_is_refused_and_is_not_the_towns_error(message_id):
    class Careless(Voter):
        async def handle_vote_result(self, ctx, message):
            await super().handle_vote_result(ctx, message)
            with pytest.raises(Denied):
                await ctx.send(message.sender, "ack", {}, message_id=message_id)

    assert with_role("voting", "voter", Careless).verdict == "passed"


@pytest.mark.parametrize(
    ("scenario", "name"), [("auction", "settlement"), ("supply_chain", "customer_settled")]
)
def test_a_town_with_no_money_is_told_so(scenario, name):
    agents = [it | {"config": it["config"] | {"balance_cents": 0}} for it in stock(scenario)["agents"]]
    assert "Short of money (see balance_cents)" in stage(outcome_of(scenario, agents=agents), name).note


def test_a_ledger_that_calls_a_solvent_buyer_broke_does_not_pass():
    def hold(self, payer, cents, ref):
        if self._used_refs:
            self._refuse(ref, payer, "insufficient funds")
        Ledger.hold(self, payer, cents, ref)

    assert "Bought less" in stage(with_layer("marketplace", "payments", hold=hold), "settlement").note
