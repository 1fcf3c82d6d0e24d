"""A campaign's pass rates and their intervals, as an SVG."""

from collections.abc import Iterator
from html import escape

from town.base.text import xml_text
from town.explore.rates import Rates, Summary, percent

_LABEL_CHARACTERS_MAX = 80
_CHARACTER = 7.3
_MARGIN, _TOP, _ROW, _AXIS, _FIGURES = 20, 64, 28, 400, 190
_STYLE = """
text { font: 12px ui-monospace, Menlo, Consolas, monospace; fill: #1f2328; dominant-baseline: middle }
.title { font-size: 14px; font-weight: bold } .quiet { fill: #59636e }
.paper { fill: #fff } .grid { stroke: #d1d9e0 }
.rate { fill: #0969da; stroke: #0969da; stroke-width: 2 } .short { fill: #cf222e; stroke: #cf222e }
"""


def render_plot(summary: Summary) -> bytes:
    labels = [_cut(cell.label) for cell in summary.cells]
    left = _MARGIN * 2 + round(_CHARACTER * max(map(len, labels)))
    bottom = _TOP + _ROW * len(labels)
    width, height = left + _AXIS + _FIGURES, bottom + 2 * _MARGIN
    scope = f"{summary.campaign_id}, {summary.trials:,} of {summary.planned:,} trials"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img"><title>Pass rates</title><style>{_STYLE}</style>',
        f'<rect class="paper" width="{width}" height="{height}"/>',
        _text(_MARGIN, 22, "Pass rate, with its 95% interval", 'class="title"'),
        _text(_MARGIN, 42, scope, 'class="quiet"'),
    ]
    for tick in (0, 0.25, 0.5, 0.75, 1):
        x = left + _AXIS * tick
        parts.append(f'<path class="grid" d="M{x} {_TOP}V{bottom}"/>')
        parts.append(_text(x, bottom + 14, percent(tick), 'class="quiet" text-anchor="middle"'))
    for index, (label, cell) in enumerate(zip(labels, summary.cells, strict=True)):
        parts += _row(label, cell, left, _TOP + _ROW * (index + 0.5))
    return "\n".join([*parts, "</svg>\n"]).encode()


def _row(label: str, cell: Rates, left: int, y: float) -> Iterator[str]:
    yield _text(_MARGIN, y, label)
    if cell.pass_rate is None:
        yield _text(left + _AXIS + _MARGIN, y, "not run yet", 'class="quiet"')
        return
    low, high, x = (round(left + _AXIS * rate, 1) for rate in (*cell.interval, cell.pass_rate))
    yield (
        f'<g class="rate{" short" * (cell.pass_rate < 1)}">'
        f'<path d="M{low} {y}H{high}M{low} {y - 5}v10M{high} {y - 5}v10"/>'
        f'<circle cx="{x}" cy="{y}" r="3"/></g>'
    )
    yield _text(left + _AXIS + _MARGIN, y, f"{percent(cell.pass_rate)} of {cell.trials:,}")


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(xml_text(text))}</text>'


def _cut(label: str) -> str:
    return label if len(label) <= _LABEL_CHARACTERS_MAX else f"{label[: _LABEL_CHARACTERS_MAX - 3]}..."
