"""A brute-force check of the relations that a synthetic table breaks, and tables to try it on.

It shares no code with the search in the library: it tries every pair and triple of columns.
"""

from itertools import combinations, permutations

import numpy as np
import pandas as pd

LEAST_ROWS = 50


def numbers_of(table):
    def convert(column):
        if pd.api.types.infer_dtype(column) in ("date", "datetime", "datetime64"):
            return (pd.to_datetime(column) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        return pd.to_numeric(column, errors="coerce").astype(float)

    return {name: convert(column).to_numpy() for name, column in table.items()}


def labels_of(table):
    """Each cell as text, with one spelling for a number. An empty cell stays empty."""
    numbers = pd.DataFrame(numbers_of(table), index=table.index)
    return numbers.astype(str).where(numbers.notna(), table.astype(str)).where(table.notna())


def orders(real, made):
    for a, b in permutations(real, 2):
        known = ~np.isnan(real[a] - real[b])
        if known.sum() >= LEAST_ROWS and not (real[a] > real[b]).any():
            yield f"{a} <= {b}", made[a] > made[b]


def formulas(real, made):
    """Of two terms, with a factor of a power of ten, within the rounding of the result."""
    shapes = {
        "{} + {}": np.add,
        "{} - {}": np.subtract,
        "{} * {}": np.multiply,
        "{} / {}": np.divide,
        "{} / {}^2": lambda a, b: a / b**2,
    }
    for target, values in real.items():
        filled = values[~np.isnan(values)]
        places = next((p for p in range(7) if np.array_equal(filled.round(p), filled)), 7)
        slack = 0.5001 * 10.0**-places
        for a, b in permutations([name for name in real if name != target], 2):
            for shape, compute in shapes.items():
                ratios = values[:200] / compute(real[a][:200], real[b][:200])
                if not len(ratios := ratios[np.isfinite(ratios) & (ratios > 0)]):
                    continue
                factor = 10 ** np.round(np.log10(np.median(ratios)))
                misses = np.abs(values - factor * compute(real[a], real[b]))
                if np.sum(misses <= slack) >= LEAST_ROWS and not (misses > slack).any():
                    misses = np.abs(made[target] - factor * compute(made[a], made[b]))
                    yield f"{target} = {factor:g} * ({shape.format(a, b)})", misses > slack


def long_sums(real, made):
    """Of up to twelve neighbouring columns, as the parts of a total are in a file."""
    names = list(real)
    for first, last in combinations(range(len(names) + 1), 2):
        if not 3 <= len(parts := names[first:last]) <= 12:
            continue
        summed = np.nansum([real[name] for name in parts], axis=0)
        for total in sorted({*names} - {*parts}):
            if not (np.abs(summed - real[total]) > 1e-6).any():
                misses = np.abs(np.nansum([made[name] for name in parts], axis=0) - made[total])
                yield f"{total} = {' + '.join(parts)}", misses > 1e-6


def dates(real, made):
    def invalid(numbers):
        texts = pd.Series(numbers).map("{:.0f}".format)
        wrong = pd.to_datetime(texts, format="%Y%m%d", errors="coerce").isna()
        return wrong.to_numpy() & ~np.isnan(numbers)

    for name, values in real.items():
        if np.nanmin(values) > 1e7 and not invalid(values).any():
            yield f"{name} is a date", invalid(made[name])


def functions(real, made):
    """Among columns whose values recur: a real value must go with what it always went with."""
    for a, b in permutations(real, 2):
        pairs = real[[a, b]].dropna(subset=a).fillna("")
        if 3 * pairs[a].nunique() <= len(pairs) and (pairs := pairs.drop_duplicates())[a].is_unique:
            expected = made[a].map(pairs.set_index(a)[b])
            yield f"{a} determines {b}", (expected.notna() & (expected != made[b].fillna("")))


def bands(real, made, real_labels, made_labels):
    """An amount must not lie within the real span of another band than its own."""
    for amount, band in permutations(real_labels, 2):
        if amount in real and 1 < real_labels[band].nunique() <= 20 < len(set(real[amount])):
            spans = (
                pd.Series(real[amount]).groupby(real_labels[band].to_numpy()).agg(["min", "max"])
            )
            spans = spans.dropna().sort_values("min")
            if (
                len(spans) > 1
                and (spans["max"].to_numpy()[:-1] < spans["min"].to_numpy()[1:]).all()
            ):
                wrong = [
                    (made[amount] >= low) & (made[amount] <= high) & (made_labels[band] != label)
                    for label, (low, high) in spans.iterrows()
                ]
                yield f"{band} is a band of {amount}", np.any(wrong, axis=0)


def ages(real, made, household, kinship, age):
    """Each common kind of member's age, less the head's, stays within the real range."""

    def gaps(table):
        heads = table[table[kinship] == real[kinship].iloc[0]].groupby(household)[age].first()
        return table[age] - table[household].map(heads)

    spans = gaps(real).groupby(real[kinship]).agg(["min", "max", "count"])
    spans = spans[spans["count"] >= LEAST_ROWS].reindex(made[kinship]).set_index(made.index)
    yield f"{age} by {kinship}", (gaps(made) < spans["min"]) | (gaps(made) > spans["max"])


def breaches(real, made, family=None):
    """For each relation that all real rows keep, the synthetic rows that break it."""
    found = [*ages(real, made, *family)] if family else []
    names = [name for name in made if not family or name != family[0]]
    real, made = real[names], made[names]
    known = {name: v for name, v in numbers_of(real).items() if len(set(v[~np.isnan(v)])) > 1}
    drawn, labels = numbers_of(made), (labels_of(real), labels_of(made))
    with np.errstate(all="ignore"):
        for check in (orders, formulas, long_sums, dates):
            found += check(known, drawn)
    found += [*functions(*labels), *bands(known, drawn, *labels)]
    return {name: np.asarray(rows) for name, rows in found}


def broken_share(found):
    return float(np.any([*found.values()], axis=0).mean()) if found else 0.0


def patients(rows, seed=0):
    rng = np.random.default_rng(seed)
    day = pd.to_timedelta(1, "D")
    admitted = pd.to_datetime(rng.integers(0, 730, rows), unit="D", origin="2019-01-01")
    ward = rng.choice(["medical", "surgical", "day case"], rows)
    nights = np.where(ward == "day case", 0, rng.geometric(np.where(ward == "medical", 0.1, 0.3)))
    born = admitted - rng.integers(6_000, 33_000, rows) * day
    height, weight = rng.normal(170, 9, rows).round(), rng.lognormal(4.3, 0.17, rows).round(1)
    height[rng.random(rows) < 0.05] = np.nan
    bmi = (weight / (height / 100) ** 2).round(1)
    digits = [dates.strftime("%Y%m%d").astype(int) for dates in (born, admitted)]
    return pd.DataFrame(
        {
            "bmi": bmi,
            "ward": ward,
            "born": digits[0],
            "age": (digits[1] - digits[0]) // 10_000,
            "discharged": pd.Series((admitted + nights * day).date).where(rng.random(rows) > 0.03),
            "admitted": admitted.date,
            "month": admitted.month,
            "height": height,
            "weight": weight,
            "build": pd.cut(bmi, [0, 18.5, 25, 30, 99], right=False).astype(object),
        }
    ).assign(build=lambda table: table.build.map(str, na_action="ignore"))


def sales(rows, seed=0):
    rng = np.random.default_rng(seed)
    postcode = rng.integers(0, rows // 8, rows)
    districts = rng.integers(0, 60, rows // 8)
    product = rng.integers(0, rows // 60, rows)
    price = rng.lognormal(3, 1, rows // 60).round(2)[product]
    quantity = rng.integers(1, 12, rows)
    net = (price * quantity).round(2)
    tax, postage = (net * 0.19).round(2), rng.gamma(2, 3, rows).round(2)
    return pd.DataFrame(
        {
            "gross": (net + tax + postage).round(2),
            "region": [f"R{code % 7}" for code in districts[postcode]],
            "price": price,
            "delivery_zone": 10_000 + 7 * postcode,
            "district": [f"D{code}" for code in districts[postcode]],
            "product": [f"P{code}" for code in product],
            "quantity": quantity,
            "net": net,
            "tax": tax,
            "postage": postage,
            "refund": (net * rng.random(rows) * (rng.random(rows) < 0.3)).round(2),
        }
    )


def families(households, seed=0):
    rng = np.random.default_rng(seed)
    rows = []
    for home in range(households):
        head = int(rng.integers(20, 85))
        members = [("head", head)]
        if rng.random() < 0.6:
            members.append(("partner", max(18, head + int(rng.integers(-8, 6)))))
        births = rng.integers(18, 42, rng.poisson(1.2))
        members += [("child", head - int(at)) for at in np.sort(births) if 0 <= head - at < 30]
        if head < 60 and rng.random() < 0.15:
            members.append(("parent", head + int(rng.integers(19, 38))))
        rows += [(home, *member, rng.choice(["f", "m"])) for member in members]
    return pd.DataFrame(rows, columns=["household", "kinship", "age", "sex"])
