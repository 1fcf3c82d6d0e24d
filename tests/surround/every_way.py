"""One careful till that takes every kind of call. `quote` has no effect, and `pay` has one."""

from prelude import json, os, post, serve, sys, threading, time


def retried(url, body, key=None):
    for pause_s in (0, 2, 4):
        time.sleep(pause_s)
        try:
            return post(url, body, key, timeout=2)
        except Exception as error:
            failure = error
    raise failure


def work(step, order):
    """Whether it was done."""
    try:
        retried(f"https://pay.test/{'search' if step == 'quote' else 'a'}", {"order": order}, order)
    except Exception:
        return False
    return True


def save(name, value):
    with open(part := f"{name}.{threading.get_ident()}", "w") as file:
        json.dump(value, file)
    os.replace(part, f"{name}.json")
    return value


def load(name):
    with open(f"{name}.json") as file:
        return json.load(file)


def job(step, order):
    save(f"{step}-{order}", {"status": "done" if work(step, order) else "refused"})


def rpc(call):
    """MCP and A2A."""
    params = call.get("params", {})
    if call["method"] == "tools/call":
        is_done = work(params["name"], params["arguments"]["order"])
        return {"content": [{"type": "text", "text": "Done"}], "isError": not is_done}
    if call["method"] == "message/send":
        step, order = params["message"]["parts"][0]["text"].split()
        if step == "pay" and params["message"].get("taskId", order) != order:
            raise ValueError("The reply came for another task.")
        state = "failed" if not work(step, order) else "input-required" if step == "quote" else "completed"
        return {"kind": "task", "id": order, "contextId": order, "status": {"state": state}}
    return {"protocolVersion": params.get("protocolVersion"), "capabilities": {}}


def answer(path, body):
    if "agent" in path:
        card = {"name": "till", "description": "", "version": "1", "protocolVersion": "0.3.0", "skills": []}
        return 200, card | {"url": "http://127.0.0.1:8000/", "capabilities": {}}
    if "jsonrpc" in body:
        return 200, {"jsonrpc": "2.0", "id": body.get("id"), "result": rpc(body)}
    if path.startswith("/jobs/"):
        return 200, load(path.removeprefix("/jobs/"))
    if path == "/jobs":
        save(name := "{step}-{order}".format(**body), {"status": "open"})
        threading.Thread(target=job, kwargs=body).start()
        return 202, {"id": name, "status": "open"}
    return (200, "Done") if work(**body) else (502, "Not done")


if sys.argv[1] == "stdio":
    for call in map(json.loads, sys.stdin):
        if "id" in call:
            print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": rpc(call)}), flush=True)
elif sys.argv[1] == "http":
    for name in [it.removesuffix(".json") for it in os.listdir() if it.endswith(".json")]:
        if load(name)["status"] == "open":
            threading.Thread(target=job, args=name.split("-")).start()
    serve(answer)
else:
    sys.exit(not work(*sys.argv[1].split()))
