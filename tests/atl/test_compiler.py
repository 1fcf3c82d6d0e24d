"""The compiler against a plain evaluator, and what its code can reach."""

import dis
import json
import random
import re
from collections import Counter
from types import CodeType

import pytest

from protocol.atl import DEFAULT_LIMITS, AtlError, Interpreter, check
from protocol.atl.compiler.unit import compile_unit
from protocol.atl.runtime import calls, library, tags, values
from tests.atl.plain_evaluator import EXACT, FAULTS, Evaluator, Tagged, Unresolved
from tests.atl.random_programs import FACTS, Author


def compiled_outcomes(source, arguments):
    interpreter = Interpreter(lambda uris: FACTS)
    interpreter.define(source)
    for argument in arguments:
        try:
            result = interpreter.call("main", [argument])
            yield json.dumps(result.value), result.conf
        except AtlError as error:
            yield error.error_class, error.line if error.error_class == "runtime" else None


def plain_outcomes(source, arguments):
    evaluator = Evaluator(check(source).functions, FACTS)
    for argument in arguments:
        try:
            result = evaluator.run("main", [Tagged(argument)])
            yield json.dumps(result.data), "x" if result.conf == EXACT else result.conf
        except Unresolved:
            yield "syntax", None
        except FAULTS as fault:
            yield "runtime", fault.line


@pytest.mark.parametrize("first_seed", range(0, 200, 100))
def test_compiled_program_agrees_with_the_plain_evaluator(first_seed):
    endings = Counter()
    for seed in range(first_seed, first_seed + 100):
        source = Author(seed).program()
        expected = list(plain_outcomes(source, [2, 0, -3]))
        assert list(compiled_outcomes(source, [2, 0, -3])) == expected, f"seed {seed}:\n{source}"
        endings.update(first if first in ("syntax", "runtime") else conf == "x" for first, conf in expected)
    assert min(endings["runtime"], endings[True], endings[False]) > 15, endings


def instructions(code):
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def test_no_name_in_a_program_becomes_a_name_in_its_code():
    source = """fn secret_fn(secret_a, secret_b=secret_c):
  S secret_d = secret_t.secret_e.secret_f(secret_g=lambda secret_h: [secret_i for secret_i in secret_h])
  O:secret_j secret_a.upper(secret_k="'); secret_l(); ('")
  R secret_m = secret_fn(secret_a=secret_n("\\n secret_o"))
  try:
    A secret_p = {"secret_q": sorted(secret_a, secret_r=1)}
  except as secret_s:
    D secret_s"""
    link = compile_unit(list(check(source).functions.values()), DEFAULT_LIMITS)
    named = {str(each.argval) for each in instructions(link.__code__) if "CONST" not in each.opname}
    assert len(named) > 30
    assert not [name for name in named if "secret" in name]
    assert link.__globals__["__builtins__"] == {}


def test_a_program_too_large_to_cache_keeps_each_agents_facts_apart():
    source = (
        "".join(f"fn f{n}(x):\n  D x + {n}\n" for n in range(800)) + "fn main(x):\n  S first = load('n')\n"
    )
    source += "".join(f"  Q x = f{n}(x)\n" for n in range(800)) + "  D [first, x]\n"
    one, other = Interpreter(lambda uris: {"n": 1}), Interpreter(lambda uris: {"n": 2})
    one.define(source), other.define(source)
    calls = [agent.call("main", [x]).value for agent, x in ((one, 1), (other, 2), (one, 3))]
    assert calls == [[first, x + sum(range(800))] for first, x in ((1, 1), (2, 2), (1, 3))]


VALUES = ["1", "1.5", "'s'", "[1]", "(1,)", "{1}", "{1: 2}", "range(1)", "None", "len", "main", "load"]
VALUES += ["(lambda: 1)", "load('a')", "(1).conf", "'s'.upper", "(n for n in [1])"]


@pytest.mark.parametrize("value", VALUES)
def test_attributes_give_only_listed_methods_never_internals(value):
    kinds = (int, float, str, list, dict, set, range, type, type(lambda: 0), type(n for n in ()))
    ours = (calls.Compiled, calls.Fetching, library.Builtin, tags.Fetched, tags.Origin, values.Set)
    names = {name for kind in kinds + ours for name in dir(kind) if not name.startswith("__")}
    names -= {"conf", "source", "kind"}
    interpreter = Interpreter(lambda uris: FACTS)
    interpreter.define("".join(f"fn get_{name}(): \n  D str(({value}).{name})\n" for name in names))
    interpreter.define("fn main():\n  D 1")
    for name in names:
        try:
            shown = interpreter.call(f"get_{name}").value
        except AtlError:
            continue
        assert re.fullmatch(rf"<fn (str|list|tuple|dict|set)\.{name}>", shown)
        assert name not in ("format", "format_map", "append", "pop", "update", "encode", "translate")


def misuse(chance):
    """Any function, method or operator on any values, inside something that shows the result."""
    known = library.library_for(DEFAULT_LIMITS)
    odd = ["-3", "''", "'%s'", "[]", "[[1, 2]]", "['a']", "True", "1e999", "2 ** 80", "str", "(lambda n: n)"]
    args = [f"({value})" for value in chance.choices(VALUES + odd, k=chance.choice([0, 1, 1, 1, 2, 2, 3]))]
    if args and chance.random() < 0.15:
        args[-1] = f"{chance.choice(['key', 'default', 'start', 'reverse', 'self'])}={args[-1]}"
    left, right = chance.choices(VALUES + odd, k=2)
    return chance.choice(
        [
            f"{chance.choice([*known.functions, 'load', 'load_all', 'refetch'])}({', '.join(args)})",
            f"[{chance.choice(list(known.functions))}][0]({', '.join(args)})",
            f"({left}).{chance.choice(list(known.methods))}({', '.join(args)})",
            f"({left}) {chance.choice(['+', '-', '*', '/', '%', '**', '<<', '|', '&', '<', 'in'])} ({right})",
            f"({left})[{right}]",
        ]
    )


def test_misused_library_shows_nothing_of_python():
    chance, interpreter, successes = random.Random(2), Interpreter(lambda uris: FACTS), 0
    for _ in range(1500):
        expression = misuse(chance)
        interpreter.define(f"fn main():\n  D str([{expression}])")
        try:
            shown, successes = interpreter.call("main").value, successes + 1
        except AtlError as error:
            shown = error.message
        assert not re.search(
            r" at 0x|<(class|built-in|locals|generator)|protocol\.|Compiled|Builtin", shown
        ), expression
    assert successes > 100
