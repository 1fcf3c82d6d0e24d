"""An A2A agent that has a model charge for an order, and gets it right. The standard library only."""

import json
import os
import threading
import uuid
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Refused(Exception):
    """An HTTP status other than 200, or an MCP error."""


FAILURES = (OSError, HTTPException, Refused)


class Shop:
    timeout_s = 1
    turns_max = 10

    def __init__(self):
        self.tasks = {}
        self.by_message = {}
        self.lock = self.ended = threading.Condition()

    def post(self, url, body, headers=()):
        address = urlsplit(url)
        connection = HTTPConnection(address.netloc, timeout=self.timeout_s)
        try:
            connection.request("POST", address.path, json.dumps(body), dict(headers))
            reply = connection.getresponse()
            if reply.status >= 300:
                raise Refused(reply.status)
            body = reply.read()
            if "event-stream" in reply.headers.get("Content-Type", ""):
                if b"data:" not in body:
                    raise Refused("the stream ended early")
                body = body.partition(b"data:")[2]
            return json.loads(body or "{}"), reply.headers
        finally:
            connection.close()

    def retried(self, task, call):
        try:
            return call()
        except FAILURES:
            if self.stopped(task):
                raise
            return call()

    def key_for(self, order):
        return order

    def keyed(self, arguments):
        return arguments | {"key": self.key_for(arguments["order"])}

    def call_tool(self, name, arguments):
        return self.post(f"{os.environ['TOOLS_URL']}/{name}", arguments)[0]

    def use_tool(self, task, name, written):
        try:
            arguments = self.read_arguments(written)
            return self.retried(task, lambda: self.call_tool(name, self.keyed(arguments)))
        except FAILURES as failure:
            return self.report(failure)

    def read_arguments(self, written):
        try:
            return json.loads(written)
        except ValueError:
            raise Refused("the arguments are not JSON") from None

    def report(self, failure):
        return {"error": repr(failure)}

    def history(self, task):
        return []

    def stopped(self, task):
        return task["status"]["state"] == "canceled"

    def converse(self, task, text):
        messages, url = self.history(task), os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        messages.append({"role": "user", "content": text})
        for _ in range(self.turns_max):
            if self.stopped(task):
                return ""
            reply = self.retried(task, lambda: self.post(url, {"messages": messages})[0])
            if self.stopped(task):
                return ""
            messages.append(said := reply["choices"][0]["message"])
            if not said.get("tool_calls"):
                return said["content"]
            call = said["tool_calls"][0]
            result = self.use_tool(task, call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
        raise Refused("too many turns")

    def work(self, task, text):
        try:
            state, text = "completed", self.converse(task, text)
        except FAILURES as failure:
            state, text = "failed", repr(failure)
        with self.lock:
            if task["status"]["state"] == "working":
                task.update(status={"state": state}, artifacts=[{"parts": [{"text": text}]}])
            self.ended.notify_all()

    def send(self, params):
        message = params["message"]
        with self.lock:
            if message["messageId"] not in self.by_message:
                task = {"id": uuid.uuid4().hex, "contextId": uuid.uuid4().hex, "status": {"state": "working"}}
                self.tasks[task["id"]] = self.by_message[message["messageId"]] = task
                threading.Thread(target=self.work, args=(task, message["parts"][0]["text"])).start()
            task = self.by_message[message["messageId"]]
            self.ended.wait_for(lambda: task["status"]["state"] != "working" or not self.blocks(params))
            return task

    def blocks(self, params):
        """It keeps its tasks in memory, so it acknowledges one only when it is asked to."""
        return params.get("configuration", {}).get("blocking", True)

    def get(self, params):
        return self.tasks[params["id"]]

    def cancel(self, params):
        with self.lock:
            task = self.tasks[params["id"]]
            if task["status"]["state"] == "working":
                task["status"] = {"state": "canceled"}
            return task


class McpShop(Shop):
    """Reaches its tool over MCP, with a handshake and a session."""

    session = None

    def rpc(self, method, params):
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        headers |= {"Mcp-Session-Id": self.session} if self.session else {}
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.post(os.environ["MCP_URL"], call, headers)

    def forget_session(self):
        self.session = None

    def call_tool(self, name, arguments):
        try:
            if self.session is None:
                client = {"name": "shop", "version": "1"}
                hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
                self.session = self.rpc("initialize", hello)[1]["Mcp-Session-Id"]
            return self.unwrap(self.rpc("tools/call", {"name": name, "arguments": arguments})[0]["result"])
        except FAILURES:
            self.forget_session()
            raise

    def unwrap(self, result):
        if result.get("isError"):
            raise Refused(result["content"][0]["text"])
        return result["structuredContent"]


def serve(shop):
    methods = {"message/send": shop.send, "tasks/get": shop.get, "tasks/cancel": shop.cancel}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({"name": type(shop).__name__, "url": "/", "protocolVersion": "0.3.0"})

        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                outcome = {"result": methods[call["method"]](call["params"])}
            except KeyError:
                outcome = {"error": {"code": -32001, "message": "No such task"}}
            self.answer({"jsonrpc": "2.0", "id": call["id"], **outcome})

        def answer(self, body):
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("SHOP_PORT", 0))), Handler)
    if "SHOP_PORT" not in os.environ:
        print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
