"""Small random programs. They are mostly well typed, so that most run far, and sometimes not."""

import random
import re

FACTS = {"a": {"n": 3, "xs": [2, 0, 5], "conf": 8}, "b": {"n": -1, "xs": [], "conf": 2}, "c": 7}

# A letter after $ stands for a number, list, string, record, boolean or anything. `i` is a loop's variable.
LEAVES = {
    "N": ["0", "1", "2", "7", "2.5", "n", "m", "m", "p", "i", "True", "load('c')"],
    "L": ["xs", "ys", "[]", "[1, 2, 3]"],
    "S": ["s", "'a b'", "''"],
    "R": ["r", "load('a')", "load('b')"],
    "B": ["True", "n", "m", "xs"],
}
FORMS = {
    "N": """$N + $N; $N - $N; $N * $N % 97; ($N * $N + $N) % 97;
        $N / $N; -$N; $N ** 2 % 97; len($L); len($S); abs($N); int($N);
        sum($L); sum($N for i in $L if $B); min($N, $N); max($L + [0], key=lambda i: $N); ($L + [1])[0];
        $L[$N]; $R.n; $R['n']; $R.conf; $R.get('z', $N); $N if $B else $N; $N or $N; $N and $N; $L.count($N);
        helper($N); helper($N, $N); helper(m=$N, p=$N); (lambda i: $N)($N); {'k': $N, 'j': $N}.k""",
    "L": """[$N, $N]; $L + [$N]; $L[1:]; $L[:int($N)]; [$N for i in $L]; [$N for i in $L if $B if $B];
        [i + j for i in $L for j in [$N, 1] if $B]; sorted($L); sorted($L, key=lambda i: $N); $R.xs;
        $L[:2] * 2; [$L[:2]][0] * len($S[:2]);
        map(lambda i: $N, $L); filter(lambda i: $B, $L); list(range(int($N) % 4)); $L if $B else $L; $L or $L;
        list({i: $N for i in $L}); [j * i for j, i in enumerate($L)]; [each.conf for each in [$R, $R]]""",
    "S": """$S + 'z'; upper($S); $S.upper(); join('-', $L); join('-', split($S)); replace($S, 'a', '');
        '%d' % $N; $S[:2]; $A.kind; $S if $B else $S; (split($S) + ['e'])[0]""",
    "R": "[$R, $R][1]; $R if $B else $R; load('a' if $B else 'b'); load($S); (lambda q: q)($R)",
    "B": """$N < $N; $N == $N; $N <= $N < $N; $N in $L; not $B; $B and $B; $B or $B; $B and $B and $B;
        any($B for i in $L); all($B for i in $L); $A.conf == 'x'; $A.source == 'a'; $S != $S""",
}
STIPULATED = {"N": "load('b').n", "L": "[4, 1]", "S": "'c d'", "R": "load('b')"}
VARIABLES = {"n": "N", "m": "N", "xs": "L", "ys": "L", "s": "S", "r": "R"}
OPENING = ["Q n = p", "A xs = [p, 4]", "Q ys = xs", "Q s = 'a c'", "Q r = load('a')", "Q i = 1"]
REPORT = "D [n, m, xs, ys, s, r, n.conf, m.conf, xs.conf, ys.conf, s.conf, r.conf, r.source, n.kind]"


class Author:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # A program that cannot lower or read a tag is compiled without any, so some must be like that.
        self.banned = self.random.choice(["$^", "$^", r"\.(conf|kind|source)", r"load|\$R|\br\b|kind"])
        self.exact = "load" in self.banned

    def program(self):
        main = self.function("main(p, m=3)")
        self.banned += "|helper"
        return "\n".join(main + self.function("helper(p, m=p + 1)", ending="D $N"))

    def function(self, header, ending=None):
        ending = ending or self.random.choice([REPORT, REPORT, "D $A"])
        if re.search(self.banned, ending):
            ending = "D [n, m, xs, ys, s]"
        opening = [line for line in OPENING if not re.search(self.banned, line)]
        return [f"fn {header}:", *indented([*opening, *self.block(2, False), self.fill(ending)])]

    def block(self, depth, in_loop):
        return [line for _ in range(self.random.randint(1, 4)) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        def body(loop=in_loop):
            return indented(self.block(depth - 1, loop))

        match self.random.randrange(14 if depth else 8):
            case 6:
                between = self.statement(depth, in_loop) if self.random.random() < 0.3 else []
                between = [] if between[:1] in (["break"], ["continue"]) else between
                ruling = self.random.choice(["R n = $N", "R xs = $L", "R m = $N", "R D $N"])
                return [self.fill("O:doubt $B"), *between, self.fill(ruling)]
            case 7 if in_loop:
                return [self.fill("if $B:"), self.random.choice(["  break", "  continue"])]
            case 8 | 9:
                headers = ["if $B:", *["elif $B:"] * self.random.randrange(4), "else:"]
                return [
                    line
                    for each in headers[: self.random.randint(1, 5)]
                    for line in [self.fill(each), *body()]
                ]
            case 10:
                return [self.fill("for i in $L[:3]:"), *body(loop=True)]
            case 11:
                count = f"count{depth}"
                return [
                    f"Q {count} = 0",
                    self.fill(f"while {count} < 2 and $B:"),
                    f"  A {count} += 1",
                    *body(True),
                ]
            case 12 | 13:
                return ["try:", *body(), "except:", *body()]
        return [self.binding()]

    def binding(self):
        name = self.pick(VARIABLES)
        letter = self.random.choice(["Q", "Q", "X", "A", "Ax"] + ["A4", "A9", "S"] * (not self.exact))
        if letter == "S":  # It may not depend on `p`, and nearly every variable does.
            return f"S {name} = {STIPULATED[VARIABLES[name]]}"
        adds = letter[0] == "A" and name != "r" and self.random.random() < 0.5
        return self.fill(f"{letter} {name} {'+=' if adds else '='} ${VARIABLES[name]}")

    def fill(self, template, depth=3):
        return re.sub(r"\$(.)", lambda hole: self.expression(hole[1], depth), template)

    def expression(self, kind, depth):
        if kind == "A" or self.random.random() < 0.004:
            kind = self.random.choice("NLSB")
        if depth == 0 or self.random.random() < 0.4:
            return f"({self.pick(LEAVES[kind])})"
        return f"({self.fill(self.pick(map(str.strip, FORMS[kind].split(';'))), depth - 1)})"

    def pick(self, choices):
        return self.random.choice([each for each in choices if not re.search(self.banned, each)])


def indented(lines):
    return [f"  {line}" for line in lines]
