"""A fault: a proxy answers in the service's place."""

from town.surround.faults.action import Action
from town.surround.wires.messages import Response


async def _login_page(call):
    return Response(200, {"content-type": "text/html"}, [b"<html>Please log in</html>"])


ACTIONS = {
    "login_page": Action(
        "a proxy answers {call} to {who} with its login page",
        ("tool",),
        "before",
        "sends a web page",
        _login_page,
        tried_at=lambda call: call["via"] == "rpc",
    )
}
