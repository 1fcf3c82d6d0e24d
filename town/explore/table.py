"""A campaign's trials as one tidy table: a row for each, with its cell's parameters."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from town.explore.plan import Cell, Plan
from town.explore.rates import faults_label, labels_of
from town.explore.record import Row
from town.trials import table_row


def render_table(plan: Plan, rows: Iterable[Row]) -> bytes:
    labels, parameters = labels_of(plan), list(map(_parameters, plan.cells))
    table = []
    for row in sorted(rows, key=lambda row: (row.cell, row.trial)):
        own = {"cell": row.cell, "label": labels[row.cell], "target": plan.cells[row.cell].spec.target}
        own |= {"trial": row.trial, "seed": row.seed, "verdict": row.verdict, "bundle": row.bundle}
        table.append(table_row(parameters[row.cell], own, row.measures, row.stages))
    text = io.StringIO()
    writer = csv.DictWriter(
        text, dict.fromkeys(column for row in table for column in row), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(table)
    return text.getvalue().encode(errors="backslashreplace")


def _parameters(cell: Cell) -> dict[str, Any]:
    layers = {f"layers.{layer}": name for layer, name in cell.spec.layers}
    return cell.spec.setting_values | layers | ({"faults": label} if (label := faults_label(cell)) else {})
