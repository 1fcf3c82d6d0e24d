"""A campaign's pass rates and measures, as SVG."""

import math
from collections.abc import Iterator
from html import escape

from town.base.text import xml_text
from town.explore.distributions import Distribution, figure, titled
from town.explore.rates import Rates, Summary, percent

_LABEL_CHARACTERS_MAX = 80
_CHARACTER = 7.3
_MARGIN, _TOP, _ROW, _AXIS, _FIGURES = 20, 64, 28, 400, 190
_LEGEND = "Range, quartiles and median; in blue, the mean and its 95% interval"
_STYLE = """
text { font: 12px ui-monospace, Menlo, Consolas, monospace; fill: #1f2328; dominant-baseline: middle }
.title { font-size: 14px; font-weight: bold } .quiet { fill: #59636e }
.paper { fill: #fff } .grid { stroke: #d1d9e0 } .box { fill: #eff2f5; stroke: #59636e }
.rate { fill: #0969da; stroke: #0969da; stroke-width: 2 } .short { fill: #cf222e; stroke: #cf222e }
"""


def render_plot(summary: Summary) -> bytes:
    labels, left = _labels(summary)
    parts = _heading(summary, "Pass rate, with its 95% interval", 0)
    parts += _axis({tick: percent(tick) for tick in (0, 0.25, 0.5, 0.75, 1)}, left, _TOP, len(labels))
    for index, (label, cell) in enumerate(zip(labels, summary.cells, strict=True)):
        parts += _row(label, cell, left, _TOP + _ROW * (index + 0.5))
    return _page("Pass rates", left, _TOP + _ROW * len(labels) + 2 * _MARGIN, parts)


def render_measures(summary: Summary) -> bytes:
    """A panel for each measure, and in it a box plot for each cell."""
    labels, left = _labels(summary)
    panel, parts = _TOP + _ROW * len(labels) + 2 * _MARGIN, []
    for number, (name, unit) in enumerate(summary.units.items()):
        top, taken = number * panel, [cell.measures.get(name) for cell in summary.cells]
        ticks = _ticks([it for one in taken if one for it in (one.min, one.max, *(one.interval or ()))])
        low, span = ticks[0], ticks[-1] - ticks[0]
        parts += _heading(summary, _cut(titled(name, unit)), top, _LEGEND)
        parts += _axis({(tick - low) / span: figure(tick) for tick in ticks}, left, top + _TOP, len(labels))
        for index, (label, one) in enumerate(zip(labels, taken, strict=True)):
            y = top + _TOP + _ROW * (index + 0.5)
            parts += [_text(_MARGIN, y, label), *_box(one, left, low, span, y)]
    return _page("Measures", left, panel * len(summary.units), parts)


def _labels(summary: Summary) -> tuple[list[str], int]:
    """With where the axis starts."""
    labels = [_cut(cell.label) for cell in summary.cells]
    return labels, _MARGIN * 2 + round(_CHARACTER * max(map(len, labels)))


def _page(title: str, left: int, height: int, parts: list[str]) -> bytes:
    width = left + _AXIS + _FIGURES
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img"><title>{title}</title><style>{_STYLE}</style>'
    )
    paper = f'<rect class="paper" width="{width}" height="{height}"/>'
    return "\n".join([opening, paper, *parts, "</svg>\n"]).encode()


def _heading(summary: Summary, title: str, top: int, remark: str = "") -> list[str]:
    remark = remark or f"{summary.campaign_id}, {summary.trials:,} of {summary.planned:,} trials"
    return [
        _text(_MARGIN, top + 22, title, 'class="title"'),
        _text(_MARGIN, top + 42, remark, 'class="quiet"'),
    ]


def _axis(ticks: dict[float, str], left: int, top: int, rows: int) -> Iterator[str]:
    """Each tick is placed from 0 to 1."""
    bottom = top + _ROW * rows
    for place, text in ticks.items():
        x = round(left + _AXIS * place, 1)
        yield f'<path class="grid" d="M{x} {top}V{bottom}"/>'
        yield _text(x, bottom + 14, text, 'class="quiet" text-anchor="middle"')


def _ticks(values: list[float]) -> list[float]:
    """Round numbers that span the values."""
    low, high = min(values, default=0), max(values, default=0)
    if high - low <= 1e-9 * max(abs(low), 1e-9):
        low, high = low - max(abs(low) / 10, 1), high + max(abs(low) / 10, 1)
    power = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(size * power for size in (1, 2, 5, 10, 20) if size * power >= (high - low) / 4)
    return [count * step for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _box(taken: Distribution | None, left: int, low: float, span: float, y: float) -> Iterator[str]:
    if taken is None:
        yield _text(left + _AXIS + _MARGIN, y, "no value", 'class="quiet"')
        return
    values = (taken.min, taken.p25, taken.p50, taken.p75, taken.max, taken.mean)
    least, p25, p50, p75, most, mean, near, far = (
        round(left + _AXIS * (value - low) / span, 1)
        for value in (*values, *(taken.interval or (taken.mean, taken.mean)))
    )
    yield (
        f'<path class="box" d="M{least} {y}H{p25}M{p75} {y}H{most}M{least} {y - 4}v8M{most} {y - 4}v8'
        f'M{p25} {y - 9}H{p75}v18H{p25}zM{p50} {y - 9}v18"/>'
        f'<g class="rate"><path d="M{near} {y}H{far}"/><circle cx="{mean}" cy="{y}" r="2.5"/></g>'
    )
    yield _text(left + _AXIS + _MARGIN, y, f"mean {figure(taken.mean)}, n={taken.count:,}")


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
    """In the middle, since cells differ most at the end."""
    head, tail = _LABEL_CHARACTERS_MAX // 4, _LABEL_CHARACTERS_MAX * 3 // 4 - 3
    return label if len(label) <= _LABEL_CHARACTERS_MAX else f"{label[:head]}...{label[-tail:]}"
