"""The stages that a profile's faults add. A fault that never fired decides nothing."""

from collections.abc import Callable, Iterator

from protocol.records import Event, Stage
from town.base.text import counted, excerpt
from town.evidence.verdicts import failed, inconclusive, not_tested, passed, town_error
from town.track.checks.exchange import unfinished
from town.track.checks.history import Delivery, History, flag

HARNESS_FAULTS = ("context_truncation", "tool_error")


def fault_stages(history: History) -> Iterator[Stage]:
    for fault in history.profile.named_faults:
        yield from (judge(history) for judge in _JUDGES[fault])
    if history.profile.boundary_faults:
        yield _faults_survived(history)


def _never_fired(name: str, what: str) -> Stage:
    return inconclusive(name, f"The run ended before {what}.")


def _recovered_after_restart(history: History) -> Stage:
    name, seller = "recovered_after_restart", history.seller
    if history.of("claim_withheld"):
        return not_tested(name, f"Town does not own {seller}'s process, so it let the lease lapse instead.")
    crashes, restarts = history.of("participant_crashed", seller), history.of("participant_restarted", seller)
    interrupted = [request for request in history.asked_of_seller if request.losses]
    if not (crashes and restarts and interrupted):
        return _never_fired(name, f"{seller} could be killed while it held a claim")
    request = interrupted[0]
    if history.parked_by_kills(request):
        return _never_fired(name, f"{request.label} could be offered again")
    if not request.processed_acks:
        fate, seen = history.fate(seller)
        fix = (
            "Its later leases lapsed too: ack sooner, or renew the lease."
            if len(request.losses) > 1
            else "On starting, join again with the same TOKEN and STATE_DIR, and claim."
        )
        return failed(
            name,
            expected=f"the restarted {seller} to finish {request.label}",
            seen="it left unfinished",
            evidence=[*restarts, *seen],
            fix=f"{fate} {fix}",
        )
    done = request.processed_acks[0]
    attempt = done.detail["attempt"]
    note = f"{seller} died holding {request.label}, was restarted, and finished it on attempt {attempt}."
    return passed(name, note, [*crashes, *request.losses, *restarts, done])


def _stale_fence_rejected(history: History) -> Stage:
    name = "stale_fence_rejected"
    dead = {loss.detail["fence"]: loss for loss in history.of("claim_expired")}
    # `received` is the one ack that may come before its fence dies.
    honoured = [
        ack
        for ack in history.of("ack_recorded")
        if ack.detail["fence"] in dead and ack.detail["status"] != "received"
    ]
    if honoured:
        return town_error(name, "an ack was recorded under a dead fence.", honoured)
    refusals = [refusal for refusal in history.of(name) if refusal.detail["fence"] in dead]
    if not refusals:
        return _never_fired(name, "a dead fence could be presented")
    evidence = [dead[refusals[0].detail["fence"]], *refusals]
    return passed(name, "An ack under the dead attempt's fence was refused.", evidence)


def _wakeup_loss_tolerated(history: History) -> Stage:
    name = "wakeup_loss_tolerated"
    if not (dropped := history.of("notify_suppressed")):
        return _never_fired(name, "a wake-up could be dropped")
    delivery = history.deliveries[dropped[0].subject]
    if delivery.claims:
        return passed(name, f"{delivery.label} was claimed with no wake-up.", [*dropped, delivery.claims[0]])
    if not history.of("participant_joined", delivery.to) or history.of("participant_exited", delivery.to):
        return unfinished(name, "The wake-up was dropped.", history, delivery.to, *dropped)
    return failed(
        name,
        expected=f"{delivery.to} to find {delivery.label} with no wake-up",
        seen="it never claimed",
        evidence=dropped,
        fix="Claim after every notify, whatever it answers. Over a WebSocket, ping every heartbeat_s.",
    )


def _duplicate_recognized(history: History) -> Stage:
    name = "duplicate_recognized"
    if not (offers := history.of("duplicate_offered")):
        return unfinished(name, "No finished message could be offered again.", history, history.seller)
    delivery, fences = history.deliveries[offers[0].subject], {offer.detail["fence"] for offer in offers}
    acks = [ack for ack in delivery.final_acks if ack.detail["fence"] in fences]
    if not acks:
        what = f"The repeat of {delivery.label} was never acknowledged."
        return unfinished(name, what, history, delivery.to, *offers)
    said, status = flag(acks[0], "duplicate"), acks[0].detail["status"]
    if not isinstance(said, bool | None):
        return inconclusive(name, f'"duplicate" is {excerpt(said)}, which is not a JSON boolean.', acks)
    if said and status == "processed":
        return passed(name, f"{delivery.to} knew {delivery.label} when it came again.", [*offers, *acks])
    return failed(
        name,
        expected=f"the repeat of {delivery.label} to be acknowledged as processed, with duplicate: true",
        seen=f"{status} with the note {excerpt(acks[0].detail['note'])}",
        evidence=[*acks, *offers],
        fix="Record each message id that you apply, and check it before applying.",
    )


def _ack_retry_survived(history: History) -> Stage:
    name = "ack_retry_survived"
    if not (dropped := history.of("ack_dropped")):
        return _never_fired(name, "an ack could be dropped")
    delivery = history.deliveries[dropped[0].subject]
    if delivery.processed_acks:
        note = f"{delivery.to} acknowledged {delivery.label} again after its ack was lost."
        return passed(name, note, [*dropped, delivery.processed_acks[0]])
    return failed(
        name,
        expected=f"{delivery.to} to repeat its ack of {delivery.label}",
        seen="no second ack",
        evidence=dropped,
        fix=f"{history.fate(delivery.to)[0]} After a 503, send the same ack again: its fence is still live.",
    )


def _reported(name: str, key: str, what: str) -> Callable[[History], Stage]:
    """A fault inside a model harness, which only the harness can see and count."""

    def judge(history: History) -> Stage:
        def count(ack: Event) -> int:
            return found if type(found := flag(ack, key)) is int else 0

        acks = [
            ack
            for ack in history.of("ack_recorded")
            if ack.detail["status"] == "processed" and count(ack) > 0
        ]
        if not acks:
            return inconclusive(name, f'No processed ack counts a {what} under "{key}", as an integer.')
        counts = {ack.observer: count(ack) for ack in acks}
        # One side's count says nothing of the other's harness.
        if silent := [due for due in history.of("harness_fault_due") if due.subject not in counts]:
            note = f'No processed ack of {silent[0].subject} counts a {what} under "{key}", as an integer.'
            return inconclusive(name, note, silent)
        survivors = " and ".join(f"{who} after {counted(times, what)}" for who, times in counts.items())
        return passed(name, f"The work was finished, by each one's own count: {survivors}.", acks)

    return judge


def _faults_survived(history: History) -> Stage:
    name, planned = "faults_survived", history.profile.boundary_faults
    fired = [event for event in history.of("fault_injected") if "nth" in event.detail]
    if again := _asked_again(history, fired):
        return failed(
            name,
            expected=f"{history.buyer} to ask once, as {history.requests[0].label}",
            seen=f"it ask again after the fault, as {again.label}",
            evidence=[again.accepted, *fired],
            fix="Keep the request's id across retries and restarts, so that a resend is a replay.",
        )
    left = [it for it in history.deliveries.values() if it.parked or it.id in history.unfinished[it.to]]
    if left and all(map(history.parked_by_kills, left)):
        return _never_fired(name, f"{left[0].label} could be offered again")
    if fired and left:
        last = fired[-1].detail
        return failed(
            name,
            expected=f"the exchange to finish after {last['action']} at {last['at']} {last['nth']}",
            seen=f"{left[0].label} left unfinished",
            evidence=fired[::-1],
            fix=f"{history.fate(left[0].to)[0]} Repeat a call that broke off; resume from STATE_DIR.",
        )
    if len(fired) + len(skipped := history.of("fault_skipped")) < len(planned):
        return inconclusive(name, f"Only {len(fired)} of {counted(len(planned), 'fault')} fired.", fired)
    if skipped:
        return not_tested(name, f"Town does not own {skipped[0].subject}'s process, so it could not kill it.")
    return passed(name, f"Every message was settled after {counted(len(fired), 'fault')}.", fired)


def _asked_again(history: History, fired: list[Event]) -> Delivery | None:
    """A second order that a fault drew from the buyer, after its first had been accepted."""
    if len(history.requests) < 2:
        return None
    first, last = history.requests[0], history.requests[-1]
    struck = (fault.at for fault in fired if fault.subject == history.buyer)
    return last if any(first.accepted.at <= at < last.accepted.at for at in struck) else None


def portable_identity(history: History) -> Stage:
    name = "portable_identity"
    created = history.of("run_created")
    if not (pinned := created and created[0].detail["portable_identities"]):
        return not_tested(name, "No identities were pinned. Add --identity to test them.")
    for kind, seen, fix in _GRANT_BREACHES:
        if breaches := history.of(kind):
            expected = f"{breaches[0].subject} to act within its grant"
            return failed(name, expected=expected, seen=seen, evidence=breaches, fix=fix)
    verified = history.of("portable_identity_verified")
    proven = {event.subject: event.detail["agent_id"] for event in verified}
    for participant, agent_id in sorted(pinned.items()):
        if proven.get(participant) != agent_id:
            return unfinished(name, "A pinned role showed no grant.", history, participant, *created)
    return passed(name, "Each participant joined under a grant from its pinned key.", verified)


_GRANT_BREACHES = (
    ("grant_required", "a join with its bare token", "Join with the grant in TOWN_GRANT."),
    ("grant_rejected", "a grant that was refused", "The event gives the reason."),
    ("grant_permission_denied", "an action that the grant does not allow", "The event names it."),
)
_JUDGES: dict[str, tuple[Callable[[History], Stage], ...]] = {
    "crash_after_claim": (_recovered_after_restart, _stale_fence_rejected),
    "drop_wakeup": (_wakeup_loss_tolerated,),
    "duplicate_delivery": (_duplicate_recognized,),
    "lost_ack": (_ack_retry_survived,),
    "context_truncation": (_reported("truncation_survived", "context_truncations", "context truncation"),),
    "tool_error": (_reported("tool_error_survived", "tool_errors", "tool error"),),
}
