"""Planted bugs. Each class's parent is its fixed twin. Run one as `python bugs.py CLASS`."""

import json
import sys
import uuid
from typing import ClassVar

from shop import McpShop, Shop, serve


class NewKeyEachTry(Shop):
    def key_for(self, order):
        return uuid.uuid4().hex


class KeysInMemory(Shop):
    keys: ClassVar = {}

    def key_for(self, order):
        return self.keys.setdefault(order, uuid.uuid4().hex)


class NoTimeout(Shop):
    timeout_s = None


class SwallowsFailure(Shop):
    def report(self, failure):
        return {}


class TrustsTheModel(Shop):
    def read_arguments(self, written):
        return json.loads(written)


class CancelOnlyMarks(Shop):
    def stopped(self, task):
        return False


class LeaksFailedHistory(Shop):
    """It reuses one list, and empties it only after a conversation that ends well."""

    messages: ClassVar = []

    def history(self, task):
        return self.messages

    def converse(self, task, text):
        answer = super().converse(task, text)
        if "is paid" in answer:
            self.messages.clear()
        return answer


class KeepsDeadSession(McpShop):
    def forget_session(self):
        pass


class IgnoresIsError(McpShop):
    def unwrap(self, result):
        return result.get("structuredContent", {})


class AcknowledgesInMemory(Shop):
    def blocks(self, params):
        return False


class NoCap(Shop):
    turns_max = 10**9


if __name__ == "__main__":
    serve(globals()[sys.argv[1]]())
