"""The chart in docs/reference/performance.md: `python -m bench._chart FIGURES.json ... > chart.svg`."""

import json
import math
import sys
from html import escape
from pathlib import Path

# The start of a figure's `work`, and the chart's label. Each is set against the fastest of its peers.
_ROWS = {
    "actors: ask": "Actors: ask",
    "actors: ask, of a handler that waits": "Actors: ask, handler waits",
    "actors: ask across a WebSocket, 1 in": "Actors: WebSocket, 1 in flight",
    "actors: ask across a WebSocket, 64 in": "Actors: WebSocket, 64 in flight",
    "ATL: unseen programs": "ATL: unseen programs",
    "Lab: ring": "Lab: signed ring",
    "durable send, claim, ack over WebSocket, 256 in": "Coordinator: 256 in flight",
    "durable send, claim, ack over WebSocket, 1 in": "Coordinator: 1 in flight",
}
_TICKS = (0.25, 0.5, 1, 2, 4, 8)
_ROW_HEIGHT, _TOP, _WIDTH = 30, 44, 900


def _x(ratio: float) -> float:
    return round(365 + 56 * math.log2(min(max(ratio, _TICKS[0]), _TICKS[-1])), 1)


def _ratios(figure: dict) -> list[tuple[float, str]]:
    """Town's speed as a multiple of each peer's, with the fastest peer first."""
    power = 1 if figure["unit"].endswith("/s") else -1
    return sorted(((figure["town"] / value) ** power, peer) for peer, value in figure["peers"].items())


def chart(figures: list[dict]) -> str:
    bottom = _TOP + _ROW_HEIGHT * len(_ROWS)
    title = "Town's speed as a multiple of the fastest peer's (goal: 2x)"
    marks = [f'<text x="16" y="26" font-weight="bold">{title}</text>']
    for tick in _TICKS:
        style = {1: 'stroke="#444"', 2: 'stroke="#444" stroke-dasharray="4"'}.get(tick, 'stroke="#ddd"')
        marks.append(f'<path d="M{_x(tick)} {_TOP}V{bottom}" {style}/>')
        marks.append(f'<text x="{_x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick}x</text>')
    for row, (work, label) in enumerate(_ROWS.items()):
        ratios = _ratios(next(it for it in figures if it["work"].startswith(work)))
        ratio, caption = ratios[0][0], "; ".join(f"{each:.2g}x {peer}" for each, peer in ratios[:2])
        y, colour = _TOP + _ROW_HEIGHT * row + 15, "#1d5fd1" if ratio >= 1 else "#b45309"
        marks.append(f'<text x="16" y="{y + 4}">{label}</text>')
        marks.append(f'<path d="M{_x(1)} {y}H{_x(ratio)}" stroke="{colour}" stroke-width="16"/>')
        marks.append(f'<text x="550" y="{y + 4}">{escape(caption)}</text>')
    size = f'width="{_WIDTH}" height="{bottom + 32}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *marks, "</svg>"])


if __name__ == "__main__":
    print(chart([it for file in sys.argv[1:] for it in json.loads(Path(file).read_text())["figures"]]))
