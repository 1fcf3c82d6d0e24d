"""The reference seller: a correct subject for every bundled Path profile."""

import trio

from protocol.a2a.cards import Identity, Skill
from protocol.a2a.values import Message, Part
from protocol.canonical import canonical_bytes
from protocol.records import Json
from town.base.text import excerpt
from town.evidence.answers import value_of
from town.server.a2a.handler import Handler, Unfinished

# An enquiry takes a moment, so that there is something to cancel, overlap and hang up on.
ENQUIRY_S = 0.3

_TERMS = ("request_id", "sku", "color", "quantity", "merchant_id", "currency")
_EXAMPLE = '{"sku": "widget", "quantity": 2, "unit_price_cents": 1995, "request_id": "order-1"}'


class Seller(Handler):
    identity = Identity(
        "Town reference seller",
        "Quotes the total price of an order.",
        "1.0.0",
        [
            Skill(
                "quote",
                "Quote",
                "Takes an order as JSON, and gives its total in cents.",
                ["quote"],
                [_EXAMPLE],
            )
        ],
    )

    async def perform(self, caller: str, message: Message) -> list[Part]:
        request = value_of(message.parts)
        if isinstance(request, dict):
            return [Part(text=canonical_bytes(self.quote(request)).decode())]
        return [Part(text=await self.answer_enquiry(excerpt(request)))]

    def quote(self, order: Json) -> Json:
        quantity, price = order.get("quantity"), order.get("unit_price_cents")
        if not (
            type(quantity) is int and type(price) is int and 0 <= quantity < 10**9 and 0 <= price < 10**12
        ):
            raise Unfinished(f"An order needs a whole quantity and unit_price_cents, as in {_EXAMPLE}.")
        return {term: order[term] for term in _TERMS if term in order} | {"total_cents": quantity * price}

    async def answer_enquiry(self, enquiry: str) -> str:
        await trio.sleep(ENQUIRY_S)
        return f"You wrote {enquiry}. For a quote, send an order as JSON."
