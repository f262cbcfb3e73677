"""The report of a private release. It is made from the model alone, so it holds nothing exact."""

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats
from veilstat.core.reports.formats import count, number, percent
from veilstat.core.reports.plots import bar_chart
from veilstat.core.reports.report import Block, KeyFigure, Plot, Report, Section, Table, Verdict
from veilstat.dp.synthesis.columns import NoisyColumn
from veilstat.dp.synthesis.schemas import PrivateSynthesisResult
from veilstat.dp.synthesis.synthesiser import PrivateModel
from veilstat.sdc.synthesis.variables import Variable, from_amounts

_MUCH_NOISE = 0.2
_MOST_PLOTS = 24
_MOST_BARS = 25


def private_report(result: PrivateSynthesisResult, model: PrivateModel, subtitle: str) -> Report:
    cost = f"epsilon {number(result.charged.epsilon)} and delta {result.charged.delta:.2g}"
    relations = [table for table in result.marginals if len(table.columns) > 1]
    noise = float(np.median([table.noise_share for table in relations or result.marginals]))
    verdict = Verdict(
        "good" if noise < _MUCH_NOISE else "caution",
        "The file and this report are differentially private."
        + " Noise is large beside the counts." * (noise >= _MUCH_NOISE),
        f"Together they cost {cost}. The file keeps the relations listed below, and others only "
        "as far as they follow from these. Nothing here was compared with the real rows; the "
        "dataset's owner can do that with an audit of this job.",
    )
    figures = [
        KeyFigure(number(result.rows), "synthetic rows"),
        KeyFigure(number(result.charged.epsilon), "epsilon spent"),
        KeyFigure(str(len(relations)), "relations measured"),
        KeyFigure(percent(noise), "of a typical table is noise"),
    ]
    sections = [_relations(result), _columns(result, model)]
    return Report("Private synthesis report", verdict, sections, subtitle, figures)


def _relations(result: PrivateSynthesisResult) -> Section:
    rows = [
        [
            " \N{MULTIPLICATION SIGN} ".join(m.columns),
            m.cells,
            m.deviation,
            percent(m.noise_share),
        ]
        for m in result.marginals
        if len(m.columns) > 1
    ]
    if not rows:
        return Section("Relations", ["None was measured, so the columns are independent."])
    return Section(
        "Relations",
        [
            "Each round chose, privately, a table that the model so far got wrong, and measured it "
            "with Gaussian noise. Small categories and narrow ranges were joined first, and for "
            "weak relations also those that are alike.",
            Table(
                ["Table", "Cells", "Noise in a cell", "Share that is noise"],
                rows,
                "In the order chosen",
            ),
        ],
    )


def _columns(result: PrivateSynthesisResult, model: PrivateModel) -> Section:
    rows = [[domain.column, domain.source, domain.levels] for domain in result.domains]
    blocks: list[Block] = [
        "Values and bounds that the policy does not declare were estimated, and paid for from the "
        "same charge. Rare values do not survive that, so declared ones give a better file.",
        Table(["Column", "Domain", "Values or ranges"], rows),
        *result.notes,
    ]
    if len(model.columns) > _MOST_PLOTS:
        blocks.append(f"The first {count(_MOST_PLOTS, 'column')} are drawn.")
    shares = model.estimate.tree.marginals(model.estimate.beliefs)
    plots = zip(model.columns[:_MOST_PLOTS], shares, strict=False)
    ordered = sorted(plots, key=lambda plot: -plot[0].variable.size)
    blocks += [_plot(column, of_class, model.total) for column, of_class in ordered]
    return Section("Column by column", blocks)


def _plot(column: NoisyColumn, class_shares: Floats, total: float) -> Plot:
    measured = np.maximum(column.noisy.counts[:-1], 0) / total
    modelled = class_shares @ column.within
    shown = np.sort(np.argsort(-modelled, kind="stable")[:_MOST_BARS])
    shown = shown[modelled[shown] > 0]
    labels = _labels(column.variable)
    return bar_chart(
        column.variable.name,
        [labels[level] for level in shown],
        {"Noisy": measured[shown], "Synthetic": modelled[shown]},
        format=percent,
        caption=f"Noise in each share: {percent(column.noisy.standard_deviation / total)}",
    )


def _labels(variable: Variable) -> list[str]:
    labels = ["(empty)" if label is None else str(label) for label in variable.labels.to_pylist()]
    if variable.scale:
        ends = (variable.scale.lows, variable.scale.highs)
        lows, highs = (spelt(each, variable.labels.type) for each in ends)
        labels += [
            low if low == high else f"{low} to {high}"
            for low, high in zip(lows, highs, strict=True)
        ]
    return labels


def spelt(numbers: Floats, kind: pa.DataType) -> list[str]:
    values = from_amounts(numbers, kind).to_pylist()
    return [number(value) if isinstance(value, float) else str(value) for value in values]
