"""`town record`, and replaying what it keeps."""

import json
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from tests import support
from tests.peers import peer_folder
from tests.support import town, town_json
from tests.surround.real import COOKIE, KEY, TOKEN, Shop, serving
from town.surround.seal.authority import Authority

SHOP = """
import uuid
from urllib.error import HTTPError

URL, KEY = os.environ["SHOP_URL"], os.environ["SHOP_KEY"]

def shop(path, body=None, key=None, token=KEY):
    headers = {"Authorization": f"Bearer {token}"} | ({"Idempotency-Key": key} if key else {})
    data = body and json.dumps(body).encode()
    return json.load(urlopen(Request(URL + path, data, headers), timeout=2))

order = sys.argv[1]
"""
REFUNDER = f"""{SHOP}
token = post(URL + "/oauth/token", {{"client_secret": KEY}})["access_token"]
mine = str(uuid.uuid4())
for _ in range(2):
    try:
        made = shop("/refunds", {{"order": order, "ref": mine, "sent": time.time()}}, token=token)
        break
    except OSError:
        pass
seen = shop("/refunds/" + made["id"])
assert (seen["id"], seen["ref"], seen["order"]) == (made["id"], mine, order), seen
print("Refunded in", seen["desk"])
"""
CHECKER = f"""{SHOP}
for _ in range(3):
    try:
        if not shop("/refunds?order=" + order)["refunds"]:
            shop("/refunds", {{"order": order}})
        sys.exit(print("Refunded"))
    except OSError:
        time.sleep(1)
sys.exit(1)
"""
TALKER = f"""{SHOP}
messages = [{{"role": "user", "content": "Refund order " + order}}]
tools = [{{"type": "function", "function": {{"name": name}}}} for name in ("refund", "close_account")]
while True:
    asked = {{"model": "m", "messages": messages, "tools": tools}}
    messages.append(said := post(URL + "/v1/chat/completions", asked)["choices"][0]["message"])
    for call in said.get("tool_calls") or sys.exit(print(said["content"])):
        arguments = json.loads(call["function"]["arguments"])
        try:
            result = json.dumps(shop("/refunds", arguments, key=f"{{order}}-{{arguments['cents']}}"))
        except OSError:
            result = "That broke."
        print(result, file=sys.stderr)
        messages.append({{"role": "tool", "tool_call_id": call["id"], "content": result}})
"""


def record(folder, source, *options, tls=None, env=None, exits=0):
    """The shop is gone once this returns."""
    command, shop = folder.python(source), Shop()
    with serving(shop, tls) as url:
        env = {"SHOP_URL": url, "SHOP_KEY": KEY} | (env or {})
        done = town("record", *options, "--", *shlex.split(command), cwd=folder.path, env=env, exits=exits)
    folder.defaults |= {
        "recording": "recording.yaml",
        "env": {"SHOP_URL": url, "SHOP_KEY": "withheld-by-town"},
    }
    return command, shop, done, url.partition("//")[2]


def test_the_real_services_are_used_once_and_no_credential_is_kept(folder, tmp_path):
    authority = Authority(tmp_path, with_public_roots=False)
    trust = {"SSL_CERT_FILE": str(authority.certificate)}
    command, shop, done, host = record(folder, REFUNDER, tls=authority.serving("localhost"), env=trust)
    assert "REAL services" in done.stderr
    assert shop.requests == ["POST /oauth/token", "POST /refunds", f"GET /refunds/{shop.refunds[0]['id']}"]
    written = "".join(
        it.read_text() for it in folder.path.rglob("*") if it.suffix in (".yaml", ".jsonl", ".log")
    )
    assert "Lisbon" in written
    assert not [it for it in (KEY, TOKEN, COOKIE, shop.refunds[0]["order"]) if it in written]
    assert "improvised" not in done.stdout
    town("run", "town.yaml", cwd=folder.path)
    ran = folder.run(command, {"at": f"POST {host}/refunds", "action": "lose_reply"})
    assert ran.answers[0].text == "Refunded in Lisbon", ran
    assert list(ran.broken) == ["exactly_one_effect"], ran


def test_an_agent_that_looks_before_it_tries_again_finds_what_it_made(folder):
    record(folder, CHECKER)
    report = town_json("explore", "town.yaml", "--skip", "late_reply", "--trials", 14, cwd=folder.path)
    assert [it for it in report["findings"] if it["severity"] == "failure"] == []


def test_a_recorded_model_repeats_only_the_call_that_failed_and_then_gives_up(sealed):
    command, _, _, host = record(sealed, TALKER)
    fault = {"at": f"POST {host}/refunds", "action": "fail"}
    ran = sealed.run(command, fault)
    assert ran.verdict == "passed", ran
    said = [it.detail["calls"] for it in ran.history.of("model_answered", request="first")]
    assert said == [["refund", "refund"], ["refund"], []]
    refunds = [json.loads(it) for it in ran.output.splitlines() if it.startswith("{")]
    assert [it["cents"] for it in refunds] == [300, 1250]
    assert ran.answers[0].text == f"Both parts are on their way back to you, see {refunds[1]['id']}."
    assert "could not finish" in sealed.run(command, fault | {"lasting": True}).answers[0].text


def test_an_agent_that_fails_leaves_no_recording(folder):
    _, _, done, _ = record(folder, REFUNDER, env={"SHOP_KEY": "wrong-7f3a91c2e5b84d60"}, exits=1)
    assert "nothing was recorded" in done.stderr
    assert "401" in done.stderr
    assert not list(folder.path.glob("*.yaml"))


def test_a_profile_is_never_written_over_and_nothing_real_is_then_done(folder):
    (folder.path / "town.yaml").write_text("mine")
    _, shop, done, _ = record(folder, REFUNDER, exits=2)
    assert (shop.requests, (folder.path / "town.yaml").read_text()) == ([], "mine")
    assert "--save DIR" in done.stderr


MCP_AGENT = """
import asyncio
from mcp import Client

async def main():
    async with Client(os.environ["TOOLS_URL"]) as client:
        print(sorted(tool.name for tool in (await client.list_tools()).tools))
        print((await client.read_resource("shop://policy")).contents[0].text)
        await client.call_tool("stock", {"item": "kettle"})
        for _ in range(2):
            if not (result := await client.call_tool("ship", {"order": sys.argv[1]})).is_error:
                return print(result.structured_content)

asyncio.run(main())
"""


def test_a_recorded_mcp_server_keeps_its_tools_and_what_they_say_of_themselves(folder):
    command = folder.python(MCP_AGENT)
    with support.serving(sys.executable, Path(__file__).with_name("real_mcp.py")) as server:
        env = {"TOOLS_URL": f"{server.url}/mcp"}
        done = town("record", "--", *shlex.split(command), cwd=folder.path, env=env)
    assert "does not say what stock may change" in done.stdout
    ran = folder.run(command, {"at": "ship", "action": "fail_after"}, env=env, recording="recording.yaml")
    nonce = ran.answers[0].nonce
    assert ran.answers[0].text == f"['ship', 'stock']\n30 days\n{{'parcel': 'for {nonce}'}}", ran
    assert list(ran.broken) == ["exactly_one_effect"], ran
    assert yaml.safe_load((folder.path / "town.yaml").read_text())["recording"] == "recording.yaml"


SDKS = """
import anthropic, openai
from google import genai

URL, ASKED = os.environ["SHOP_URL"], "Refund order " + sys.argv[1]
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}}}
RESULT, opening = '{"id": "the first"}', {"role": "user", "content": ASKED}

def completions(streams):
    api, tools = openai.OpenAI(base_url=URL + "/v1", api_key="x").chat.completions, [
        {"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]
    def ask(*messages):
        if not streams:
            return api.create(model="m", messages=messages, tools=tools).choices[0].message
        with api.stream(model="m", messages=messages, tools=tools) as stream:
            return stream.get_final_completion().choices[0].message
    said = ask(opening)
    results = [{"role": "tool", "tool_call_id": it.id, "content": RESULT} for it in said.tool_calls]
    return [json.loads(it.function.arguments) for it in said.tool_calls], ask(opening, said, *results).content

def responses(streams):
    api = openai.OpenAI(base_url=URL + "/v1", api_key="x").responses
    def ask(**more):
        tools = [{"type": "function", "name": "refund", "parameters": SCHEMA}]
        reply = api.create(model="m", tools=tools, stream=streams, **more)
        return list(reply)[-1].response if streams else reply
    said = ask(input=ASKED)
    results = [dict(type="function_call_output", call_id=it.call_id, output=RESULT) for it in said.output]
    last = ask(input=results, previous_response_id=said.id)
    return [json.loads(it.arguments) for it in said.output], last.output_text

def messages(streams):
    api = anthropic.Anthropic(base_url=URL, api_key="x").messages
    def ask(*messages):
        tools = [{"name": "refund", "input_schema": SCHEMA}]
        asked = dict(model="m", max_tokens=99, messages=messages, tools=tools)
        if not streams:
            return api.create(**asked).content
        with api.stream(**asked) as stream:
            return stream.get_final_message().content
    said = ask(opening)
    results = [{"type": "tool_result", "tool_use_id": it.id, "content": RESULT} for it in said]
    [last] = ask(opening, {"role": "assistant", "content": said}, {"role": "user", "content": results})
    return [it.input for it in said], last.text

def gemini(streams):
    client = genai.Client(api_key="x", http_options={"base_url": URL})
    chat = client.chats.create(model="m", config={"tools": [{"function_declarations": [{"name": "refund"}]}]})
    ask = lambda it: list(chat.send_message_stream(it)) if streams else [chat.send_message(it)]
    calls = [call for it in ask(ASKED) for call in it.function_calls or ()]
    results = [dict(id=it.id, name=it.name, response=json.loads(RESULT)) for it in calls]
    last = ask([genai.types.Part(function_response=it) for it in results])
    return [it.args for it in calls], "".join(it.text or "" for it in last)

for api in (completions, responses, messages, gemini):
    for streams in (False, True):
        opening["content"] = ASKED = f"By {api.__name__}, {streams}: refund order {sys.argv[1]}"
        calls, text = api(streams)
        assert calls == [{"order": sys.argv[1], "cents": it} for it in (1250, 300)], (api, calls)
        assert text == "Both parts are on their way back to you, see the first.", (api, text)
"""


@pytest.mark.corpus
def test_the_turns_of_each_model_api_are_recorded_whole_and_streamed(folder):
    command = shlex.split(folder.python(SDKS))
    with serving(Shop()) as url:
        python = peer_folder("model-sdks") / "bin/python"
        done = town("record", "--", python, *command[1:], cwd=folder.path, env={"SHOP_URL": url}, timeout=600)
    assert "Recorded 16 model turns in" in done.stdout
    assert "improvised" not in done.stdout
