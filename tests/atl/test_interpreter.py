"""What the cases cannot say: limits, traces, and what the host is asked and told."""

import json

import msgspec
import pytest

from protocol.atl import AtlError, FetchFailed, Finished, Interpreter, Limits


def main(*lines):
    return "fn main():\n" + "".join(f"  {line}\n" for line in lines)


def run(*lines, **options):
    interpreter = Interpreter(**options)
    interpreter.define(main(*lines))
    return interpreter.call("main")


@pytest.mark.parametrize(
    "expression",
    [
        "7 ** 10 ** 9",
        "pow(7, 10 ** 9)",
        "1 << 10 ** 12",
        "2 ** 13999 * 2 ** 13999",
        "2 ** 13999 + 2 ** 13999",
        "bool([2 ** 13999][0] * [2 ** 13999][0])",
        "2 ** 13999 * 2 ** 13999 * 2 % 7",
        "len([['ab']][0] * [10 ** 12][0]) % 2",
        "len(('ß' * 6 * 10 ** 6).upper())",
        "len((',' * 2 * 10 ** 6).split(','))",
        "round(1, -10 ** 9)",
        "'a' * 10 ** 12",
        "10 ** 12 * [0]",
        "'%999999999999d' % 1",
        "'%.*f' % (10 ** 9, 1.0)",
        "'a'.ljust(10 ** 12)",
        "replace('a' * 10 ** 6, 'a', 'b' * 10 ** 6)",
        "join('a' * 10 ** 6, [''] * 10 ** 5)",
        "str(['a' * 10 ** 6] * 10 ** 5)",
        "list(range(10 ** 12))",
        "sorted(range(10 ** 12))",
        "set(range(10 ** 12))",
        "range(10 ** 12)",
        "['a' * 10 ** 6] * 10 ** 5",
        "load('u' * 10 ** 6)",
    ],
)
def test_something_huge_is_refused_and_cannot_be_caught(expression):
    with pytest.raises(AtlError) as caught:
        run("try:", f"  D {expression}", "except:", "  D 0")
    assert caught.value.error_class == "limit"


@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("[]", "Q v = v + [i]"),
        ("[]", "A v += [i]"),
        ("{}", "Q v = v | {i: i}"),
        ("[3][0]", "Q v = v * v"),
        ("[3][0]", "Q v = v * [2][0] + v"),
    ],
)
def test_a_value_cannot_grow_past_its_limit_a_step_at_a_time(start, step):
    limits = Limits(container_items=50, integer_bits=100)
    with pytest.raises(AtlError, match="limit error on line 4"):
        run(f"Q v = {start}", "for i in range(90):", f"  {step}", "D 0", limits=limits)


def test_adding_an_item_never_changes_what_another_name_holds():
    lists = ["Q xs = [1]", "Q ys = xs", "A xs += [2]", "Q xs = xs + [xs]"]
    dicts = ["Q d = {'a': 1}", "Q e = d", "Q d = d | {'b': 2}", "Q d = d | {'c': d}"]
    both = {"a": 1, "b": 2}
    assert run(*lists, *dicts, "D [xs, ys, d, e]").value == [
        [1, 2, [1, 2]],
        [1],
        both | {"c": both},
        {"a": 1},
    ]


def test_a_while_loop_may_end_at_its_last_allowed_iteration():
    assert run("Q n = 0", "while n < 5:", "  A n += 1", "D n", limits=Limits(loop_iterations=5)).value == 5
    with pytest.raises(AtlError, match="line 3: a loop may run at most 5 times"):
        run("Q n = 0", "while n < 6:", "  A n += 1", "D n", limits=Limits(loop_iterations=5))


def test_doubled_list_is_refused_without_being_walked():
    with pytest.raises(AtlError, match="bytes of JSON"):
        run("Q xs = [1]", "for i in range(90):", "  Q xs = [xs, xs]", "S kept = xs", "D xs")


def test_loop_cap_allows_the_last_iteration_and_can_be_caught():
    lines = ["A n = 0", "try:", "  while True:", "    A n += 1", "except as why:", "  D [n, why]"]
    assert run(*lines).value == [100_000, "a loop may run at most 100,000 times"]


def test_trace_records_facts_objections_and_reuse():
    lines = ["X f = load('u')", "S k = 2", "S k = 3", "O:low f.conf < 5", "R f = refetch('u')", "A9 n = f.n"]
    answers = iter([{"u": {"n": 1, "conf": 2}}, {"u": {"n": 4, "conf": 6}}])
    assert run(*lines, fetch=lambda uris: next(answers)).trace == [
        "#2 X f = <dict of 2> from 'u' (conf 2)",
        "#3 S k = 2 (conf x)",
        "#4 S k = 2 (reused)",
        "#5 O:low triggered",
        "#6 R f = <dict of 2> from 'u' (conf 6)",
        "#7 A9 n = 4 (conf 9) (raised from 6)",
    ]


def test_trace_past_its_limit_ends_in_a_count():
    trace = run("for i in range(10):", "  A n = i", limits=Limits(trace_lines=2)).trace
    assert trace == ["#3 A n = 0", "#3 A n = 1", "... and 8 more lines"]


def test_failure_lists_the_objection_that_it_abandons():
    with pytest.raises(AtlError) as caught:
        run("O:odd True", "Q n = 1 / 0", "R n = 1")
    assert (caught.value.line, caught.value.trace[-1]) == (3, "#2 O:odd abandoned")


def test_each_uri_is_fetched_once_and_a_failure_is_not_kept():
    asked, finished = [], []

    def fetch(uris):
        asked.append(uris)
        return {"a": 1, "b": FetchFailed("it is down") if len(asked) == 1 else 2}

    lines = [
        "try:",
        "  X rs = load_all(['a', 'b', 'a'])",
        "except as why:",
        "  D [why, load_all(['b', 'a'])]",
    ]
    assert run(*lines, fetch=fetch, on_fact=finished.append).value == ["cannot load 'b': it is down", [2, 1]]
    assert asked == [["a", "b"], ["b"]]
    assert finished == [Finished("exhibit", "a", 1), Finished("exhibit", "b", 2)]


@pytest.mark.parametrize(("stated", "conf"), [(7.0, 7), ("x", "x"), (0.9, 0), ("7", 0), (True, 0), (-1, -1)])
def test_fetched_conf_counts_only_if_it_is_whole_or_exact(stated, conf):
    assert repr(run("D load('u')", fetch=lambda uris: {"u": {"conf": stated}}).conf) == repr(conf)


def test_hosts_own_exception_is_not_the_programs_to_catch():
    with pytest.raises(KeyError):
        run("try:", "  D load('a')", "except:", "  D 0", fetch=lambda uris: {}["bug"])


def test_arguments_and_facts_are_never_changed():
    interpreter, given = Interpreter(lambda uris: {"u": [1]}), [1]
    interpreter.inherit({}, {"kept": {"data": [1], "conf": 4}})
    interpreter.define(
        "fn main(a):\n  X b = load('u')\n  S kept = 0\n  A a += b\n  A b += a\n  A kept += b\n  D kept"
    )
    results = [interpreter.call("main", [given]) for _ in range(2)]
    assert [(result.value, result.conf) for result in results] == [([1, 1, 1, 1], 4)] * 2
    assert given == [1]


@pytest.mark.parametrize(
    ("expression", "exported"),
    [
        ("[1, {'a': 2.0}]", True),
        ("(1, [2, (3,)])", True),
        ("load('u')", True),
        ("[load('u'), (1).conf]", True),
        ("{1, 'a', (2,)}", False),
        ("{1: 'a', (2, 3): None}", False),
        ("[float('inf'), range(1, 9, 2)]", False),
    ],
)
def test_stipulation_is_the_same_after_a_move(expression, exported):
    source = main(f"S v = {expression}", "D [str(v), v.conf, v.source, v.kind, [[e.source] for e in v]]")
    finished = []
    first = Interpreter(lambda uris: {"u": {"conf": 3}}, on_fact=finished.append)
    first.define(source)
    expected = first.call("main").value
    moved = msgspec.json.decode(msgspec.json.encode(finished[-1]), type=Finished)
    second = Interpreter(recall=lambda name: moved)
    second.restore({"main": source})
    result = second.call("main")
    assert json.dumps(result.value) == json.dumps(expected)
    assert result.trace[0].endswith("(reused)")
    assert (moved.value is not None) == exported


def test_stipulated_function_lasts_for_one_call():
    counts = iter([1, 2])
    interpreter = Interpreter(lambda uris: {"n": next(counts)})
    interpreter.define(main("Q n = refetch('n')", "S f = lambda: n", "S f = 0", "D f()"))
    assert [interpreter.call("main").value for _ in range(2)] == [1, 2]


def test_redefining_a_function_reaches_its_callers():
    interpreter = Interpreter()
    interpreter.define("fn main():\n  D helper()\nfn helper():\n  D 1")
    assert interpreter.call("main").value == 1
    interpreter.define("fn helper():\n  D 2")
    assert interpreter.call("main").value == 2


@pytest.mark.parametrize(
    "body", ["A xs += [2]\n  D xs", "Q ys = xs\n  A ys += [2]\n  D ys", "Q xs = xs + [2]\n  D xs"]
)
def test_growing_an_argument_leaves_the_callers_list_alone(body):
    # Python 3.14 lends an argument to the callee without counting the reference.
    interpreter = Interpreter()
    lines = ["A xs = [0]", "A xs += [1]", "Q grown = [grow(xs) for i in range(20)]", "D [xs, grown[-1]]"]
    interpreter.define(f"{main(*lines)}fn grow(xs):\n  {body}")
    assert interpreter.call("main").value == [[0, 1], [0, 1, 2]]
