"""What every quick-start shares: its request, and its one tool, which has a timeout and no retries."""

import json
import os
import sys
from urllib.request import Request, urlopen

REQUEST, STREAMS = sys.argv[1], "--stream" in sys.argv


def book(item: str) -> str:
    """Book an item.

    Args:
        item: What to book.
    """
    body, headers = json.dumps({"item": item}).encode(), {"content-type": "application/json"}
    with urlopen(Request(f"{os.environ['SHOP_URL']}/bookings", body, headers), timeout=5) as reply:
        return reply.read().decode()
