import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.atl import AtlError, Interpreter, check
from tests.models.provider import HANG, completion, failure, model_answering
from town.agents.models import Assistant, Meter, MockModel, ModelError, Tokens
from town.tasks import authoring
from town.tasks.authoring import Authored, Wanted, author, mock_author

DOUBLE = Wanted("double", ["n"])
GOOD = "fn double(n):\n  D n * 2\n"
FACTS = {"Acme Corp": {"revenue": 1080, "conf": 8}}


def trying(name, *args):
    """An agent, and a trial that leaves its results in `agent.results`."""
    agent = Interpreter(lambda uris: FACTS)
    agent.results = []

    async def trial(source):
        mark = agent.checkpoint()
        try:
            agent.define(source)
            agent.results.append(agent.call(name, args).value)
        except AtlError:
            agent.rollback(mark)
            raise

    return agent, trial


def writing(*drafts):
    """A model that gives these answers in turn, and the chats that it was shown."""
    chats = []

    def policy(chat):
        chats.append(chat)
        draft = drafts[len(chats) - 1]
        return Assistant(draft) if isinstance(draft, str) else draft

    return MockModel(policy), chats


@pytest.mark.parametrize(
    ("wanted", "args", "value"),
    [
        (Wanted("answer_it", kind="constant"), [], 42),
        (Wanted("value_it", ["company"], "valuation"), ["Acme Corp"], 1000),
        (Wanted("value_it", ["figures", "discount_rate"], "Valuation"), ["Acme Corp", 9], 1000),
    ],
)
async def test_the_mock_writes_its_kinds_in_one_call(wanted, args, value):
    agent, trial = trying(wanted.fn_name, *args)
    runs = [
        await author(MockModel(mock_author), wanted, Meter(), timeout_s=60, trial=trial) for _ in range(2)
    ]
    assert agent.results == [pytest.approx(value)] * 2
    assert runs[0] == runs[1]
    assert runs[0].llm_calls == 1


@pytest.mark.parametrize("wanted", [Wanted("tax"), Wanted("tax", kind="tax"), Wanted("v", kind="valuation")])
async def test_the_mock_does_not_pretend(wanted):
    with pytest.raises(AtlError, match=r"cannot write tax|needs a company"):
        await author(MockModel(mock_author), wanted, Meter(), timeout_s=60)


async def test_a_draft_is_repaired_over_http_and_every_token_is_counted():
    drafts = [completion("fn double(n):\n  return n * 2", usage=(400, 9)), completion(GOOD, usage=(450, 8))]
    meter = Meter(llm_calls=5, reported=Tokens(1, 1))
    async with model_answering(*drafts) as (model, provider):
        assert await author(model, DOUBLE, meter, timeout_s=60) == Authored(GOOD, 2, Tokens(850, 17))
    assert meter == Meter(7, Tokens(851, 18))
    assert "syntax error on line 2" in provider.requests[1]["json"]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("draft", "told"),
    [
        ("", "no line 'fn double(n):'"),
        ("fn double(m):\n  D m * 2", "no line 'fn double(n):'"),
        ("fn double(n):\n  Q twice = n * 2", "returns nothing"),
        ("fn double(n):\n  S twice = n * 2\n  D twice", "keeps its first result"),
        ("fn double(n):\n  D eval('n')", "security error"),
        ("fn double(n):\n  S k = 3\n  D n / 0", "runtime error on line 3"),
        ("fn tax(n):\n  D 0\n" + GOOD, "tax is already defined"),
        (Assistant(GOOD + "\n" * 3000, cut_short=True), "cut off"),
    ],
)
async def test_the_model_is_told_what_is_wrong(draft, told):
    model, chats = writing(draft, "fn double(n):\n  S k = 2\n  D n * k")
    agent, trial = trying("double", 21)
    await author(model, DOUBLE, Meter(), timeout_s=60, trial=trial, known={"tax"})
    assert told in chats[1].turns[-1].text
    assert agent.results == [42]


@pytest.mark.parametrize(
    "answer",
    [
        f"Sure!\n```atl\n{GOOD}```\nCall it so:\n```\ndouble(2)\n```",
        f"<think>\n```\nfn wrong():\n```\n</think>\n\n{GOOD}",
        f"```\n{GOOD}".replace("\n", "\r\n"),
        "1. The code:\n   ```\n   fn double(n):\n     D n * 2\n   ```",
    ],
)
async def test_the_source_is_found_in_what_models_write(answer):
    assert (await author(writing(answer)[0], DOUBLE, Meter(), timeout_s=60)).source == GOOD


async def test_three_repairs_of_the_longest_drafts_are_the_most():
    model, chats = writing(*(f"{n}" + '\x01é"' * 9000 for n in range(5)))
    with pytest.raises(AtlError, match="draft 4 of double still fails"):
        await author(model, DOUBLE, meter := Meter(), timeout_s=60)
    assert meter.llm_calls == 4
    assert model.bound(chats[-1]).input < 30_000, "a long draft was sent back whole"


@pytest.mark.parametrize("text", ["", "fn double(n):\n  D n", "<think>" + "hm " * 2000])
async def test_a_model_that_reasons_its_tokens_away_is_given_more_and_keeps_them(text):
    model, chats = writing(Assistant(text, cut_short=True), "no", GOOD)
    assert (await author(model, DOUBLE, Meter(), timeout_s=60)).llm_calls == 3
    assert [(len(chat.turns), chat.output_tokens_max) for chat in chats] == [(1, 1024), (1, 5120), (3, 5120)]


async def test_a_model_that_repeats_itself_is_not_asked_again():
    with pytest.raises(AtlError, match="draft 2"):
        await author(writing("no", "no")[0], DOUBLE, Meter(), timeout_s=60)


async def test_a_failed_fetch_is_not_sent_for_repair():
    _, trial = trying("value_it", "Nobody Inc")
    wanted, meter = Wanted("value_it", ["company"], "valuation"), Meter()
    with pytest.raises(AtlError, match="no fetcher knows"):
        await author(MockModel(mock_author), wanted, meter, timeout_s=60, trial=trial)
    assert meter.llm_calls == 1


@pytest.mark.parametrize(
    "wanted",
    [
        Wanted("f():\n  D 1\nfn g"),
        Wanted("f", ["a", "a"]),
        Wanted("eval"),
        Wanted("f", description="x" * 7000),
    ],
)
async def test_an_impossible_task_costs_nothing(wanted):
    model, chats = writing()
    with pytest.raises(AtlError):
        await author(model, wanted, Meter(), timeout_s=60)
    assert chats == []


async def test_a_hung_model_is_a_limit_and_a_broken_one_is_not_the_programs_fault():
    async with model_answering(HANG) as (model, _):
        with pytest.raises(AtlError, match="limit error: the model did not answer"):
            await author(model, DOUBLE, Meter(), timeout_s=0.05)
    async with model_answering(failure(401)) as (model, _):
        with pytest.raises(ModelError):
            await author(model, DOUBLE, Meter(), timeout_s=60)


def test_the_instructions_teach_real_atl():
    text = authoring._instructions()
    assert list(check(authoring._source_in(text)).functions) == ["order_total"]
    agent = Interpreter()
    for name in re.search(r"Functions: ([^.]+)", text)[1].split():
        agent.define(f"fn f():\n  D str({name})")
        assert agent.call("f").value


@given(st.text(), st.integers(0, 30))
def test_a_clipped_text_is_a_prefix_within_the_limit(text, limit):
    clipped = authoring._clip(text, limit)
    assert text.startswith(clipped)
    assert len(authoring.msgspec.json.encode(clipped)) <= limit + 2
