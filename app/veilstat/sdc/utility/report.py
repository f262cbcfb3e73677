"""The utility report, whole or as sections for another report."""

from veilstat.core.reports.formats import count, percent
from veilstat.core.reports.report import (
    Block,
    Bullets,
    KeyFigure,
    Report,
    Section,
    Table,
    Verdict,
)
from veilstat.core.verdict import Tone
from veilstat.sdc.utility import charts
from veilstat.sdc.utility.comparison import FEWEST_RECORDS, Comparison
from veilstat.sdc.utility.distances import association
from veilstat.sdc.utility.schemas import Distances, Utility

_MOST_DISTRIBUTIONS = 24
_MOST_MAPPED_COLUMNS = 8
_MEASURES = ("Total variation", "Hellinger", "Mean absolute deviation", "Summed relative deviation")


def utility_report(comparison: Comparison, subtitle: str) -> Report:
    utility = comparison.utility
    sections = utility_sections(comparison)
    return Report("Utility report", verdict(utility), sections, subtitle, key_figures(utility))


def verdict(utility: Utility) -> Verdict:
    moved = (utility.two_way or utility.one_way).total_variation
    auc = utility.classifier.auc if utility.classifier else 0.5
    worst = (utility.two_way or utility.one_way).worst[0]
    tone: Tone
    if moved <= 0.05 and auc <= 0.65 and worst.total_variation <= 0.15:
        tone, headline = "good", "The released table is close to the original."
    elif moved <= 0.2:
        tone = "caution"
        headline = "The released table keeps the broad picture, but not all detail."
    else:
        tone, headline = "danger", "The released table differs widely from the original."
    tables = "two columns" if utility.two_way else "one column"
    explanation = (
        f"In a typical table of {tables}, {percent(moved)} of records are in another cell."
    )
    if worst.total_variation >= 0.01:
        names = " and ".join(worst.columns)
        explanation += f" In the worst, of {names}, it is {percent(worst.total_variation)}."
    return Verdict(tone, headline, f"{explanation} This says nothing of how safe the table is.")


def key_figures(utility: Utility) -> list[KeyFigure]:
    summaries = {"one": utility.one_way, "two": utility.two_way, "three": utility.three_way}
    figures = [
        KeyFigure(percent(summary.total_variation), f"mean distance of {order}-way tables")
        for order, summary in summaries.items()
        if summary
    ]
    figures.append(KeyFigure(percent(utility.entropy_lost), "of entropy lost"))
    if utility.classifier:
        figures.append(KeyFigure(f"{utility.classifier.auc:.2f}", "classifier's AUC; 0.50 is best"))
    return figures


def utility_sections(comparison: Comparison) -> list[Section]:
    utility = comparison.utility
    return [
        _tables(utility),
        _columns(comparison),
        *_relations(comparison),
        Section("Can a classifier tell them apart?", [_classifier(utility)]),
    ]


def _tables(utility: Utility) -> Section:
    summaries = {"One": utility.one_way, "Two": utility.two_way, "Three": utility.three_way}
    means = [
        [
            f"{order}-way",
            f"{summary.tables:,}"
            + (f" of {summary.possible_tables:,}" * (summary.tables < summary.possible_tables)),
            *_measures(summary),
        ]
        for order, summary in summaries.items()
        if summary
    ]
    blocks: list[Block] = [
        f"The same tables were made from {count(utility.original_rows, 'original record')} and "
        f"{count(utility.released_rows, 'released record')}, with numbers in bands. Total "
        "variation is the share of records that would have to change cell for two tables to "
        "agree. Even two samples of one population differ somewhat, and more so in finer tables.",
        Table(["Tables", "Measured", *_MEASURES], means, "Mean distances"),
    ]
    if any(column.generalised for column in utility.columns):
        blocks.append(
            "An analyst cannot tell which value lies behind a generalised or suppressed cell, "
            "so such cells were spread evenly over the values that they could stand for."
        )
    worst = [
        [" \N{MULTIPLICATION SIGN} ".join(table.columns), *_measures(table)]
        for summary in (utility.two_way, utility.three_way)
        if summary
        for table in summary.worst
        if table.total_variation
    ]
    if worst:
        blocks.append(Table(["Table", *_MEASURES], worst, "The tables that changed most"))
    return Section("Distances between tables", blocks)


def _measures(distances: Distances) -> list[object]:
    return [
        percent(distances.total_variation),
        f"{distances.hellinger:.3f}",
        distances.mean_absolute_deviation,
        distances.summed_relative_deviation,
    ]


def _columns(comparison: Comparison) -> Section:
    columns = comparison.utility.columns
    order = sorted(range(len(columns)), key=lambda at: -columns[at].total_variation)
    rows = [
        [
            column.name,
            *_measures(column)[:2],
            percent(column.generalised),
            f"{column.entropy:.2f}",
            f"{column.entropy_lost:.2f}",
        ]
        for column in (columns[at] for at in order)
    ]
    header = ["Column", *_MEASURES[:2], "Cells generalised", "Entropy, bits", "Bits lost"]
    blocks: list[Block] = [Table(header, rows, "The most changed first")]
    if left_out := comparison.left_out:
        reasons = {
            why: [name for name in left_out if left_out[name] == why] for why in left_out.values()
        }
        blocks.append(
            Bullets([f"Left out ({why}): {', '.join(names)}" for why, names in reasons.items()])
        )
    if len(order) > _MOST_DISTRIBUTIONS:
        blocks.append(f"The {_MOST_DISTRIBUTIONS} columns that changed most are drawn.")
    # Plots of about the same height go next to each other.
    drawn = sorted(order[:_MOST_DISTRIBUTIONS], key=lambda at: -comparison.variables[at].present)
    blocks += [charts.distribution(comparison, column) for column in drawn]
    return Section("Column by column", blocks)


def _relations(comparison: Comparison) -> list[Section]:
    two_way = comparison.utility.two_way
    if two_way is None:
        return []
    both = comparison.tabulation
    pairs = comparison.tables(2)
    strength = dict(zip(pairs, map(association, both.original.tabulate_each(pairs)), strict=True))
    # A column that merely recodes another makes a dull picture.
    ranked = sorted(pairs, key=lambda pair: (strength[pair] > 0.95, -strength[pair]))
    changed = tuple(both.names.index(name) for name in two_way.worst[0].columns)
    blocks: list[Block] = [
        "A tile's area is its share of records. These two columns are closely related in the "
        "original:",
        *charts.mosaics(comparison, ranked[0]),
    ]
    if changed != ranked[0] and two_way.worst[0].total_variation:
        blocks += ["This pair changed most:", *charts.mosaics(comparison, changed)]
    related = list(dict.fromkeys(column for pair in ranked for column in pair))
    if maps := charts.category_maps(comparison, sorted(related[:_MOST_MAPPED_COLUMNS])):
        blocks += [
            "Multiple correspondence analysis puts categories close together if the same records "
            "have them. Both maps use the original's axes. Points that drift to the centre have "
            "lost their ties to other columns.",
            *maps,
        ]
    return [Section("Relations between columns", blocks)]


def _classifier(utility: Utility) -> str:
    test = utility.classifier
    if test is None:
        return f"Not tested: it needs {FEWEST_RECORDS} records in each table."
    answer = "No" if test.auc <= 0.55 else "In part" if test.auc <= 0.8 else "Yes"
    text = (
        f"{answer}. Shown an original and a released record that they had not seen, "
        f"gradient-boosted trees pick the released one {percent(test.auc)} of the time, where "
        f"guessing gets 50%. The propensity mean squared error is {test.pmse:.4f}, out of 0.25."
    )
    telling = [f"{name} ({percent(share)})" for name, share in test.telling_columns.items()]
    return f"{text} They rely most on {', '.join(telling)}." if telling else text
