"""The chart in docs/performance.md: `python -m bench._chart FIGURES.json ... > chart.svg`."""

import json
import math
import sys
from pathlib import Path

# The start of a figure's `work`, its peer, and the chart's label.
_ROWS = [
    ("actors: ping-pong", "Pykka", "Actors, ping-pong: Pykka"),
    ("actors: deep queues", "Pykka", "Actors, deep queues: Pykka"),
    ("ATL workloads, geometric mean", "Monty", "ATL: Monty"),
    ("Lab: ring", "simloop", "Lab: simloop"),
    (
        "durable send, claim, ack over WebSocket, 256",
        "Redis Streams by redis-py",
        "Coordinator: Redis, redis-py",
    ),
    ("durable send, claim, ack over WebSocket, 256", "with hiredis", "Coordinator: Redis, hiredis"),
]
_TICKS = (0.5, 1, 2, 4, 8, 16, 32)
_ROW_HEIGHT, _TOP = 30, 44


def _x(ratio: float) -> float:
    return round(290 + 66 * math.log2(ratio), 1)


def chart(figures: list[dict]) -> str:
    bottom = _TOP + _ROW_HEIGHT * len(_ROWS)
    marks = [
        '<text x="16" y="26" font-weight="bold">Town\'s speed as a multiple of each peer\'s (goal: 2x)</text>'
    ]
    for tick in _TICKS:
        style = {1: 'stroke="#444"', 2: 'stroke="#444" stroke-dasharray="4"'}.get(tick, 'stroke="#ddd"')
        marks.append(f'<path d="M{_x(tick)} {_TOP}V{bottom}" {style}/>')
        marks.append(f'<text x="{_x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick}x</text>')
    for row, (work, peer, label) in enumerate(_ROWS):
        figure = next(it for it in figures if it["work"].startswith(work))
        ratio = (figure["town"] / figure["peers"][peer]) ** (1 if figure["unit"].endswith("/s") else -1)
        y, colour = _TOP + _ROW_HEIGHT * row + 15, "#1d5fd1" if ratio >= 1 else "#b45309"
        marks.append(f'<text x="16" y="{y + 4}">{label}</text>')
        marks.append(f'<path d="M{_x(1)} {y}H{_x(ratio)}" stroke="{colour}" stroke-width="16"/>')
        marks.append(f'<text x="690" y="{y + 4}" text-anchor="end">{ratio:.2g}x</text>')
    size = f'width="706" height="{bottom + 32}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *marks, "</svg>"])


if __name__ == "__main__":
    print(chart([it for file in sys.argv[1:] for it in json.loads(Path(file).read_text())["figures"]]))
