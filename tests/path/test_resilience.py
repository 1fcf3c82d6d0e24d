"""The resilience checks on agents that the reference seller's defects do not cover."""

import itertools

import pytest
import trio

from tests.path.support import Scripted, having, http, note, seller, task, text_in, walk, write
from town.path.baseline import Baseline


def only(folder, *checks, grace_s=5):
    return write(
        folder, f"request: say $nonce\nchecks: {list(checks)}\nlimits: {{grace_seconds: {grace_s}}}\n"
    )


def fresh(answer):
    """An agent that gives each message a new task."""
    ids = map(str, itertools.count())
    return Scripted(lambda call: task(answer(call), task_id=next(ids)))


async def test_an_agent_that_gives_no_chance_is_not_passed(tmp_path):
    async with fresh(lambda call: "Hello").running() as agent:
        bundle = await walk(tmp_path, agent.url, "a2a-resilience")
    untested = {"request_isolation", "caller_disconnect", "cancellation", "calls_after_cancel"}
    assert untested <= set(having(bundle, "not_tested"))


async def test_answers_kept_under_the_rpc_id_are_caught(tmp_path):
    by_id = {}
    async with fresh(lambda call: by_id.setdefault(call["id"], text_in(call))).running() as agent:
        bundle = await walk(tmp_path, agent.url, only(tmp_path, "request_isolation"))
    assert having(bundle, "failed") == ["request_isolation"]


@pytest.mark.parametrize(("status", "outcome"), [(429, "not_tested"), (500, "failed")])
async def test_shedding_load_is_no_fault_but_crashing_under_it_is(tmp_path, status, outcome):
    async with Scripted(lambda call: http(b"", status) if agent.calls[1:] else task("hi")).running() as agent:
        bundle = await walk(tmp_path, agent.url, only(tmp_path, "request_isolation"))
    assert "request_isolation" in having(bundle, outcome)


async def test_a_card_that_claims_only_the_wrong_version_fails_that_check_alone(tmp_path):
    async with Scripted(lambda call: task("hi") if "/" in call["method"] else -32601).running() as agent:
        agent.card = {"supportedInterfaces": [{"url": agent.url, "protocolVersion": "1.0"}]}
        bundle = await walk(tmp_path, agent.url, only(tmp_path, "card_address", "card_versions"))
    assert having(bundle, "failed") == ["card_versions"]


@pytest.mark.parametrize(
    ("named", "says"),
    [("http://localhost:PORT", "names the address"), ("/", "Breaks the spec"), ("OTHER", "Resilience risk")],
)
async def test_a_card_address_is_weighed_by_whether_it_could_work(tmp_path, named, says):
    async with Scripted().running() as other, Scripted(lambda call: task("hi")).running() as agent:
        agent.card = {"url": named.replace("PORT", agent.url.split(":")[-1]).replace("OTHER", other.url)}
        assert says in note(await walk(tmp_path, agent.url, only(tmp_path, "card_address")), "card_address")
    assert other.requests == []


@pytest.mark.parametrize(
    ("reply", "status", "says"),
    [
        (-32002, "not_tested", "declined"),
        (task(state="completed"), "not_tested", "ended before"),
        (task(state="working"), "failed", "Resilience risk"),
        (-32603, "failed", "accepted or declined"),
    ],
)
async def test_a_cancel_may_be_declined_but_not_swallowed(tmp_path, reply, status, says):
    answers = {"message/send": task(state="working"), "tasks/get": task("hi"), "tasks/cancel": reply}
    async with Scripted(lambda call: answers[call["method"]]).running() as agent:
        bundle = await walk(tmp_path, agent.url, only(tmp_path, "cancellation"))
    assert "cancellation" in having(bundle, status)
    assert says in note(bundle, "cancellation")


async def test_without_streams_a_task_left_behind_is_found_by_listing(tmp_path, monkeypatch, own_time):
    monkeypatch.setattr("town.path.exercises.streams", lambda card: False)
    async with seller() as url:
        bundle = await walk(tmp_path, url, only(tmp_path, "caller_disconnect"))
    assert any(event.detail.get("step") == "after-hang-up" for event in bundle.events())
    assert bundle.result.verdict == "passed"


async def test_checks_cut_off_by_the_deadline_are_inconclusive_and_no_baseline_excuses_them(
    tmp_path, mock_clock
):
    async def stall(stream):
        mock_clock.jump(61)
        await trio.sleep_forever()

    mock_clock.rate = 1
    profile = only(tmp_path, "card_address", "cancellation", grace_s=500)
    async with Scripted(lambda call: stall if agent.calls[1:] else task("hi"), card={}).running() as agent:
        bundle = await walk(tmp_path, agent.url, profile)
    assert having(bundle, "failed") == ["card_address"]
    assert having(bundle, "not_enough_evidence") == ["cancellation"]
    assert Baseline.of(tmp_path / "known.yaml", bundle.result.stages) is None


@pytest.mark.parametrize("answer", [-32602, task("No.", state="rejected")])
async def test_an_agent_that_refuses_the_request_is_pointed_to_its_own(tmp_path, answer):
    async with Scripted(lambda call: answer).running() as agent:
        bundle = await walk(tmp_path, agent.url, only(tmp_path, "card_address"))
    assert f"town new path-profile --url {agent.url}" in note(bundle, "protocol_invocation")
    assert ("card_address" in having(bundle, "not_tested")) is (answer == -32602)


async def test_what_one_check_breaks_is_not_blamed_on_the_next(tmp_path):
    def dies_of_overlap(call):
        return -32603 if any(seen["id"] == "town-overlap" for seen in agent.calls) else task("hi")

    async with Scripted(dies_of_overlap).running() as agent:
        bundle = await walk(tmp_path, agent.url, "a2a-resilience")
    assert having(bundle, "failed") == ["request_isolation"]
    assert "no longer served" in note(bundle, "bad_request_survival")


@pytest.mark.parametrize("checks", [["caller_disconnect"], ["caller_disconnect", "bad_request_survival"]])
async def test_an_agent_that_dies_when_its_caller_hangs_up_fails_that_check(tmp_path, checks):
    def answer(call):
        if any(seen["method"] == "message/stream" for seen in agent.calls[:-1]):
            return http(b"", 502)
        return task("hi", state="working" if call["method"] == "message/stream" else "completed")

    async with Scripted(answer).running() as agent:
        agent.card = {"url": agent.url, "capabilities": {"streaming": True}}
        bundle = await walk(tmp_path, agent.url, only(tmp_path, *checks))
    assert having(bundle, "failed") == ["caller_disconnect"]


async def test_an_agent_whose_every_task_fails_does_not_pass(tmp_path):
    async with Scripted(lambda call: task("No model key.", state="failed")).running() as agent:
        bundle = await walk(tmp_path, agent.url, only(tmp_path, "bad_request_survival"))
    assert bundle.result.verdict == "incomplete"


@pytest.mark.parametrize("id_of", [lambda call: "same", lambda call: call["params"]["message"]["messageId"]])
async def test_an_id_that_is_fixed_or_copied_shows_no_deduplication(tmp_path, id_of):
    async with Scripted(lambda call: task("hi", task_id=id_of(call))).running() as agent:
        bundle = await walk(tmp_path, agent.url, only(tmp_path, "message_deduplication"))
    assert "message_deduplication" in having(bundle, "not_tested")


async def test_an_ignored_cancel_is_caught_though_the_agent_has_slowed(tmp_path, own_time):
    ends, canceled = {}, set()

    def answer(call):
        task_id = call["params"].get("id", str(len(ends)))
        ends.setdefault(task_id, trio.current_time() + (2 if ends else 0.1))
        if call["method"] == "tasks/cancel":
            canceled.add(task_id)
        running = "canceled" if task_id in canceled else "working"
        return task(state="completed" if trio.current_time() >= ends[task_id] else running, task_id=task_id)

    async with Scripted(answer).running() as agent:
        bundle = await walk(tmp_path, agent.url, only(tmp_path, "cancellation"))
    assert having(bundle, "failed") == ["cancellation"]


async def test_a_card_that_lacks_the_slash_of_a_mounted_agent_is_passed_over_and_reported(tmp_path):
    class Mounted(Scripted):
        def _reply(self, method, path, body):
            return http(b"", 307) if path == "/shop" else super()._reply(method, path, body)

    async with Mounted(lambda call: task("hi"), path="/shop/").running() as agent:
        agent.card = {"url": f"{agent.url}/shop"}
        bundle = await walk(tmp_path, f"{agent.url}/shop/", only(tmp_path, "card_address"))
    assert having(bundle, "failed") == ["card_address"]


async def test_a_resent_message_is_a_risk_that_fails_only_when_asked_for(tmp_path, own_time):
    async with seller("no_deduplication") as url:
        plain = await walk(tmp_path, url, "a2a-resilience")
        strict = await walk(tmp_path, url, "a2a-resilience", strict=True)
        named = await walk(tmp_path, url, only(tmp_path, "message_deduplication"))
    assert plain.result.verdict == "passed"
    assert "a second task" in note(plain, "message_deduplication")
    assert "message_deduplication found a risk" in plain.run.config["notes"][0]
    assert having(strict, "failed") == having(named, "failed") == ["message_deduplication"]
    assert "--strict" in strict.run.config["rerun_command"]


async def test_an_agent_that_a_resent_message_breaks_has_more_than_a_risk(tmp_path):
    profile = write(
        tmp_path, "request: hi\nchecks: [message_deduplication]\nrisks: [message_deduplication]\n"
    )
    async with Scripted(lambda call: http(b"", 500) if agent.calls[2:] else task("hi")).running() as agent:
        bundle = await walk(tmp_path, agent.url, profile)
    assert having(bundle, "failed") == ["message_deduplication"]


async def test_a_refused_version_is_reported_though_the_next_one_fails_too(tmp_path):
    async with Scripted(lambda call: -32603 if "/" in call["method"] else -32601).running() as agent:
        agent.card = {"supportedInterfaces": [{"url": agent.url, "protocolVersion": "1.0"}]}
        checked = await walk(tmp_path, agent.url, "a2a-resilience")
        unchecked = await walk(tmp_path, agent.url)
        agent.card = {"url": agent.url, "protocolVersion": "0.3.0"}
        honest = await walk(tmp_path, agent.url, "a2a-resilience")
    assert having(checked, "failed") == ["protocol_invocation", "card_versions"]
    assert "A2A 1.0, which the card lists" in note(unchecked, "protocol_invocation")
    assert having(honest, "failed") == ["protocol_invocation"]
