"""Loopback servers for the catalog's tests."""

import base64
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


@contextmanager
def http_server(answer, tls=None):
    """Serve GET with `answer(request) -> (status, headers, body)`. Yields the address.

    An answer may wait on `request.closing`, which is set when the block ends.
    """

    class Handler(BaseHTTPRequestHandler):
        closing = threading.Event()

        def do_GET(self):
            with suppress(ConnectionError):
                status, headers, body = answer(self)
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            Handler.closing.set()
            server.shutdown()


class FakeGitHub:
    """Pull request 7 of acme/town, as GitHub's REST documentation describes it.

    `files` maps a path to its bytes, to None if it was deleted, or to a whole reply.
    `interrupt(request)` may return a reply to give in place of the usual one.
    """

    NOT_FOUND = (404, {}, {"message": "Not Found"})

    def __init__(self):
        self.files = {}
        self.title = "Add a trust layer"
        self.head = "c0ffee" + "1" * 34
        self.requests = []
        self.interrupt = lambda request: None

    def __call__(self, request):
        self.requests.append(request)
        if "User-Agent" not in request.headers:
            return 403, {}, {"message": "A User-Agent header is required"}
        if reply := self.interrupt(request):
            return reply
        address = urlsplit(request.path)
        query = dict(parse_qsl(address.query))
        route = address.path.removeprefix("/repos/acme/town").removeprefix("/repositories/42")
        if route == "/pulls/7":
            pull = {"title": self.title, "state": "open", "merged": False, "user": {"login": "contributor"}}
            return (
                200,
                {},
                {**pull, "head": {"sha": self.head, "repo": None}, "changed_files": len(self.files)},
            )
        if route == "/pulls/7/files":
            return self._page(request, int(query.get("page", 1)), min(int(query.get("per_page", 30)), 100))
        if route.startswith("/contents/") and query.get("ref") == self.head:
            return self._content(unquote(route.removeprefix("/contents/")))
        return self.NOT_FOUND

    def _page(self, request, page, size):
        listed = [
            {"filename": path, "status": "removed" if data is None else "added"}
            for path, data in list(self.files.items())[:3000]
        ]
        base = f"http://{request.headers['Host']}/repositories/42/pulls/7/files?per_page={size}"
        links = [f'<{base}&page={page - 1}>; rel="prev"'] if page > 1 else []
        links += [f'<{base}&page={page + 1}>; rel="next"'] if page * size < len(listed) else []
        return 200, {"Link": ", ".join(links)} if links else {}, listed[(page - 1) * size : page * size]

    def _content(self, path):
        data = self.files.get(path)
        if not isinstance(data, bytes):
            return data or self.NOT_FOUND
        described = {"type": "file", "path": path, "size": len(data)}
        if len(data) > 1 << 20:
            return 200, {}, {**described, "encoding": "none", "content": ""}
        return 200, {}, {**described, "encoding": "base64", "content": base64.encodebytes(data).decode()}
