import pytest

from town.surround.faults import Fault
from town.surround.reference import single_faults

AGENT = """
    def rpc(method, session=None):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method}).encode()
        headers = {"Content-Type": "application/json"} | ({"Mcp-Session-Id": session} if session else {})
        return urlopen(Request("http://stock.test/mcp", body, headers))

    def connect():
        return rpc("initialize").headers["Mcp-Session-Id"]

    def listing(session):
        return json.load(rpc("tools/list", session))["result"]["tools"]

    def answer(path, body, session=connect()):
        try:
            tools = listing(session)
        except OSError:
            tools = ON_ERROR
        offer = [{"type": "function", "function": {"name": it["name"]}} for it in tools]
        prompt = {"model": "m", "messages": [{"role": "user", "content": body["text"]}], "tools": offer}
        post("http://model.test/v1/chat/completions", prompt)
        return 200, "Done"

    serve(answer, port=0)
"""


@pytest.mark.parametrize(("on_error", "status"), [("[]", "failed"), ("listing(connect())", "passed")])
def test_an_agent_that_goes_on_without_its_tools_has_not_recovered(folder, on_error, status):
    command = folder.python(AGENT.replace("ON_ERROR", on_error)).removesuffix(" $nonce")
    ran = folder.run(command, {"action": "restart"}, call={"post": "/", "body": {"text": "$nonce"}})
    assert ran.statuses["recovery"] == status, ran


def test_a_listing_that_is_made_again_for_a_request_is_a_place_for_faults(folder):
    source = AGENT.replace("ON_ERROR", "[]").replace("serve(answer", "listing(connect())\n    serve(answer")
    command = folder.python(source).removesuffix(" $nonce")
    faults = single_faults(folder.run(command, call={"post": "/", "body": {"text": "$nonce"}}).history)
    assert {it.nth for it in faults if it.at == "tools/list"} == {1, 2}
    assert Fault("fail", "tools/list", 2, lasting=True) in faults
