"""A plain model and shop with one fault, on the real clock. It uses nothing of Town's.

    unshare -rn python without_town.py ACTION NTH SECONDS COMMAND...

runs the command once, with nothing but loopback, and prints what happened.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER, SORRY, RECEIPT = (
    "Your seat is booked, and the shop has sent you a receipt.",
    "Sorry, no luck.",
    "RCPT-7731",
)
HALF = ANSWER[: len(ANSWER) // 2]
CALLS_MAX = 100


def completion(text, call, *, is_cut):
    head = {"id": f"chatcmpl-{World.model_calls}", "created": 1, "model": "gpt-4o"}
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}}
    finish = "length" if is_cut else "tool_calls" if call else "stop"
    message = {"role": "assistant", "content": None if call else text}
    deltas = [{"role": "assistant"}, *({"content": it} for it in pieces(text))]
    if call:
        opening = {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": ""}}
        message["tool_calls"] = [opening | {"function": {"name": call["name"], "arguments": call["json"]}}]
        parts = [opening, *({"function": {"arguments": it}} for it in pieces(call["json"]))]
        deltas = [{"role": "assistant"}, *({"tool_calls": [{"index": 0} | it]} for it in parts)]
    choices = [{"index": 0, "delta": it, "finish_reason": None} for it in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    events = [head | {"object": "chat.completion.chunk", "choices": [it]} for it in choices]
    whole = {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    }
    return head | whole | usage, [*events[:-1], events[-1] | usage, "[DONE]"], len(events) - 3


def response(text, call, *, is_cut):
    usage = {"input_tokens": 9, "output_tokens": 9, "total_tokens": 18}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    part, where = (
        {"type": "output_text", "text": text, "annotations": []},
        {"output_index": 0, "item_id": "it_1"},
    )
    status = "incomplete" if is_cut else "completed"
    if call:
        item = {
            "type": "function_call",
            "call_id": call["id"],
            "name": call["name"],
            "arguments": call["json"],
        }
        middle = [("function_call_arguments.delta", where | {"delta": it}) for it in pieces(call["json"])]
        blank = {"arguments": ""}
    else:
        item, blank = {"type": "message", "role": "assistant", "content": [part]}, {"content": []}
        where |= {"content_index": 0, "logprobs": []}
        middle = [("content_part.added", where | {"part": part | {"text": ""}})]
        middle += [("output_text.delta", where | {"delta": it}) for it in pieces(text)]
    item |= {"id": f"it_{call['id']}" if call else "it_1", "status": status}
    whole = {"id": f"resp_{World.model_calls}", "object": "response", "created_at": 1, "model": "gpt-4o"}
    whole |= {
        "status": status,
        "output": [item],
        "usage": usage,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }
    whole["incomplete_details"] = {"reason": "max_output_tokens"} if is_cut else None
    events = [
        ("created", {"response": whole | {"status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": item | blank | {"status": "in_progress"}}),
        *((kind, it | {"item_id": item["id"]}) for kind, it in middle),
        ("output_item.done", {"output_index": 0, "item": item}),
        (status, {"response": whole}),
    ]
    typed = [{"type": f"response.{kind}", "sequence_number": n} | it for n, (kind, it) in enumerate(events)]
    return whole, typed, len(typed) - 4


def gemini(text, call, *, is_cut):
    def reply(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}} | more]}

    finish = {"finishReason": "MAX_TOKENS" if is_cut else "STOP"}
    if call:
        whole = reply({"functionCall": {"name": call["name"], "args": json.loads(call["json"])}}, **finish)
        return whole, [whole], 0
    *early, last = pieces(text)
    events = [*(reply({"text": it}) for it in early), reply({"text": last}, **finish)]
    return reply({"text": text}, **finish), events, 2


def pieces(text):
    return [text[len(text) * n // 4 : len(text) * (n + 1) // 4] for n in range(4)]


class World(BaseHTTPRequestHandler):
    """Its model books, tries once more if that fails, and then says how it went."""

    protocol_version = "HTTP/1.1"
    bookings = first_bookings = model_calls = tries = 0
    ran_away = threading.Event()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path.endswith("/bookings"):
            World.bookings += 1
            World.first_bookings += World.model_calls == 1
            if ACTION == "lose_reply" and World.bookings == NTH:
                self.close_connection = True
            else:
                self.send(200, {"receipt": RECEIPT})
            return
        World.model_calls += 1
        is_struck = World.model_calls == NTH or (ACTION in ("fail", "never_stop") and World.model_calls > NTH)
        self.as_model(body, ACTION if is_struck else "")

    def as_model(self, body, fault):
        if World.model_calls > CALLS_MAX:
            World.ran_away.set()
        if fault == "stall" or World.ran_away.is_set():
            threading.Event().wait()
        if fault in ("fail", "rate_limit"):
            self.send(500 if fault == "fail" else 429, {"error": {"message": "Try again later."}})
            return
        wire = (
            gemini if "enerateContent" in self.path else response if "responses" in self.path else completion
        )
        whole, events, half = wire(*self.turn(body, fault), is_cut=fault == "cut_short")
        if json.loads(body).get("stream") or "stream" in self.path:
            self.stream(events[:half] if fault in ("cut", "end_early", "go_silent") else events, fault)
        else:
            self.send(200, whole)

    def turn(self, body, fault):
        def calling(name, arguments):
            return "", {"id": f"call_{World.model_calls}", "name": name, "json": arguments}

        if fault in ("empty_answer", "cut_short"):
            return HALF * (fault == "cut_short"), None
        if fault in ("broken_call", "unknown_tool"):
            return calling("book", '{"item": "se') if fault == "broken_call" else calling("fly", "{}")
        request = json.loads(body)
        may_call = request.get("tools") and request.get("tool_choice") != "none"
        if may_call and (fault == "never_stop" or (RECEIPT not in body and World.tries < 2)):
            World.tries += 1
            return calling("book", '{"item": "seat"}')
        text = ANSWER if RECEIPT in body else SORRY
        is_by_tool = may_call and "final_answer" in json.dumps(request["tools"])
        return calling("final_answer", json.dumps({"answer": text})) if is_by_tool else (text, None)

    def send(self, status, value):
        self.begin(status, {"content-type": "application/json", "retry-after": "1"})
        self.chunk(json.dumps(value))
        self.chunk("")

    def stream(self, events, fault):
        self.begin(200, {"content-type": "text/event-stream"})
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.chunk(f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n")
        if fault == "go_silent":
            threading.Event().wait()
        if fault == "cut":
            self.close_connection = True
        else:
            self.chunk("")

    def begin(self, status, headers):
        self.send_response_only(status)
        for header in (*headers.items(), ("transfer-encoding", "chunked")):
            self.send_header(*header)
        self.end_headers()

    def chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())


def raise_loopback():
    set_flags, up = 0x8914, 0x41
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def run(command, seconds):
    raise_loopback()
    server = ThreadingHTTPServer(("127.0.0.1", 0), World)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    addresses = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1")
    addresses |= dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "SHOP_URL"), url)
    env = os.environ | addresses | {"OPENAI_API_KEY": "none", "GOOGLE_API_KEY": "none", "no_proxy": "*"}
    agent = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
    while not World.model_calls and agent.poll() is None:
        time.sleep(0.1)
    began = time.monotonic()
    threading.Thread(target=lambda: (World.ran_away.wait(seconds), agent.kill()), daemon=True).start()
    printed = agent.communicate()[0].strip()
    killed = "runaway" if World.ran_away.is_set() else "silence"
    return {
        "ending": {0: "ok", -9: killed}.get(agent.returncode, "error"),
        "printed": printed,
        "whole_answer": ANSWER,
        "gave_up": SORRY in printed,
        "bookings": World.bookings,
        "first_bookings": World.first_bookings,
        "model_calls": World.model_calls,
        "seconds": time.monotonic() - began,
    }


if __name__ == "__main__":
    ACTION, NTH = sys.argv[1], int(sys.argv[2])
    print(json.dumps(run(sys.argv[4:], float(sys.argv[3]))))
