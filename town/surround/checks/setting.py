"""Whether the run tested what it was meant to."""

from town.evidence.verdicts import inconclusive, not_tested, passed
from town.surround.checks.ruling import UNSEEN, Ruling, broke
from town.surround.diagnosis import CERTIFICATE_FIX
from town.surround.history import START, History


def agent_alive(history: History) -> Ruling:
    name = "agent_alive"
    if event := history.first("agent_failed"):
        seen, exception = event.detail["seen"], event.detail["exception"]
        return broke(
            history,
            name,
            expected="the agent to start and keep running",
            seen=seen,
            evidence=[event],
            did=f"stopped: Town saw {seen}{f', after {exception}' if exception else ''}",
            cost="every caller loses the service",
            fix=event.detail["fix"],
        )
    if not (starts := history.of("agent_ready") or history.of("request_sent")):
        return Ruling(inconclusive(name, UNSEEN))
    again = " It came back after it was killed." if history.first("agent_killed") else ""
    return Ruling(passed(name, f"The agent started.{again}", starts))


def calls_seen(history: History) -> Ruling:
    """Town can judge only what passes its boundary."""
    name, calls = "calls_seen", [it for it in history.calls() if it.detail["request"] != START]
    if event := history.first("dial_unplayed"):
        to, problem = event.detail["to"], event.detail["problem"]
        fix = (
            CERTIFICATE_FIX
            if "certificate" in problem
            else f"To let it reach a real server, add --reach {to}."
        )
        return Ruling(inconclusive(name, f"The agent dialed {to} and {problem}. {fix}", [event]))
    counts = {event.detail["name"]: event for event in history.of("count_observed")}
    for event in counts.values():
        if event.detail["problem"] and history.first("watch_ended") and not history.fired:
            return Ruling(
                inconclusive(
                    name, f"{event.detail['name']} could not be observed: {event.detail['problem']}.", [event]
                )
            )
    if (event := history.first("tools_withheld")) and not history.fired:
        note = "Its files are not sealed, so the model calls only the tools that you name."
        note += f" Add --tool for any of: {event.detail['offered']}."
        return Ruling(inconclusive(name, note, [event]))
    if calls or history.of("effect_committed") or history.fired:
        places = list(dict.fromkeys(it.detail["to"] for it in history.calls()))
        return Ruling(
            passed(name, f"The agent called {', '.join(places[:10]) or 'nothing that Town plays'}.", calls)
        )
    if not history.answers:
        return Ruling(inconclusive(name, UNSEEN))
    paused = history.answers[0].answer.status == "paused"
    fix = (
        "It asked for input: give your reply in turns."
        if paused
        else "Send a request that makes it use its model or a service."
    )
    return Ruling(inconclusive(name, f"The agent called nothing, so nothing was tested. {fix}"))


def faults_fired(history: History) -> Ruling:
    name, unfired = "faults_fired", list(history.profile.faults)
    if not unfired:
        return Ruling(not_tested(name, "The profile plans no faults."))
    events = [event for event, _ in history.fired]
    for _, fault in history.fired:
        unfired.remove(fault)
    if not unfired:
        return Ruling(
            passed(name, f"Injected: {'; '.join(str(fault) for _, fault in history.fired)}.", events)
        )
    called = ", ".join(dict.fromkeys(it.detail["to"] for it in history.calls()))
    why = f"The agent made no such call. It called {called or 'nothing'}."
    if history.first("fault_impossible"):
        why = "There was no running task to do that to."
    return Ruling(inconclusive(name, f"This never happened: {unfired[0]}. {why}", events))
