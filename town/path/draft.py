"""A first Path profile for an agent, drafted from its card."""

import json
import re

from protocol.a2a.cards import skills_of
from protocol.records import Json
from town.base.json_values import JsonError, parse_json
from town.base.text import excerpt, printable

_EXAMPLE_CHARACTERS_MAX, _OTHERS_SHOWN = 4000, 8

_TEMPLATE = """\
# A Path profile for {agent}. Make `expect` say what a right answer holds.
format: 1
# Text, or a mapping to send as JSON. $nonce is new in each run, here and in `expect`.
request: {request}
{others}{send_as}expect:
  pattern: '\\S'  # A regular expression. This one takes any answer that is not blank.
  # fields:  # For an answer in JSON.
  #   total: {{type: number, min: 0, max: 100}}
  #   order_id: order-$nonce
  # schema: {{type: object, required: [total]}}
# The request is sent twice. same: the answers must match; valid: both must meet `expect`; skip: send once.
repeat: valid
"""


def draft_name(card: Json) -> str:
    words = re.findall("[a-z0-9]+", str(card.get("name", "")).lower())
    return "-".join(words)[:60] or "my-agent"


def draft_profile(card: Json) -> str:
    """YAML whose request is the card's first example. Nothing from the card can become a key."""
    skills = skills_of(card)
    examples = [text for it in skills for text in it.examples if 0 < len(text) <= _EXAMPLE_CHARACTERS_MAX]
    request = _request(examples[0]) if examples else "What can you do? Reference: $nonce"
    modes = card.get("defaultInputModes")
    as_data = isinstance(request, dict) and modes == ["application/json"]
    others = [f"# Another example: {excerpt(text)}\n" for text in examples[1:]]
    others += [f"# Skill {excerpt(it.name or it.id)}: {excerpt(it.description)}\n" for it in skills]
    return _TEMPLATE.format(
        agent=_plain(excerpt(card.get("name", "an agent"))),
        request=_flow(request),
        others=_plain("".join(others[:_OTHERS_SHOWN])),
        send_as="send_as: data\n" if as_data else "",
    )


def _request(example: str) -> str | Json:
    try:
        value = parse_json(example)
    except JsonError:
        return example
    return value if isinstance(value, dict) else example


def _flow(value: object) -> str:
    return _plain(json.dumps(value, ensure_ascii=False))


def _plain(text: str) -> str:
    """With escapes for the characters that a terminal obeys or that YAML refuses."""
    return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
