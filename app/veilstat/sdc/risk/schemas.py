"""The result of a risk assessment. Counts are of people, and shares run from 0 to 1."""

from typing import Literal

from veilstat.core.models import ResponseBody


class ClassSizes(ResponseBody):
    smallest: int
    """The least size of an equivalence class in this band."""
    largest: int | None
    """The greatest class size in this band; null for the last, which has no end."""
    classes: int
    """The classes of those sizes."""
    people: int
    """The people whose smallest class is among them."""


class Diversity(ResponseBody):
    distinct_l: int
    """The fewest different values in any equivalence class."""
    entropy_l: float
    """The least exp(entropy) of any class."""
    recursive_l: int
    """The l that `recursive_c` is for."""
    recursive_c: float | None
    """The table is recursive (c, l)-diverse for every c above this; null if for none."""
    t: float
    """The greatest earth mover's distance between a class and the whole table."""
    distance: Literal["ordered", "equal"]
    """How `t` measures: along the order of numbers and dates, or with all values equally apart."""
    people_disclosed: int
    """The people in a class where `distinct_l` is 1, whose value follows from their keys."""


class HouseholdRisk(ResponseBody):
    expected_reidentifications: float
    """The expected number of people who live with somebody re-identified, themselves included."""
    global_risk: float
    """That number as a share of all people."""
    max_risk: float
    """The greatest probability, for any household, that a member is re-identified."""


class Suda(ResponseBody):
    max_msu_size: int
    """The most columns in a set that was searched."""
    complete: bool
    """Whether every set was searched. If not, the scores are lower bounds."""
    sampling_fraction: float
    """The fraction that `dis_suda` assumes."""
    msus_by_size: list[int]
    """The number of minimal sample uniques of one column, of two, and so on."""
    contributions: dict[str, float]
    """For each quasi-identifier, the share of all scores that comes from sets which hold it."""


class Interval(ResponseBody):
    estimate: float
    """The share of the population that is unique. It never exceeds the sample's share."""
    low: float
    """The low end of a 95% interval, for sampling error and the usual error of the model."""
    high: float
    """The high end of that interval."""


class WorstSubset(ResponseBody):
    columns: list[str]
    """Of all sets of this many quasi-identifiers, the one on which most people are unique."""
    sample_uniques: int
    """The people who are unique on it in the table."""
    sample_uniqueness: float
    """Their share of the table's people."""
    population_uniqueness: Interval | None
    """The share of the population that is unique on it, given a `population_size`."""


class DeterminedColumn(ResponseBody):
    column: str
    """A quasi-identifier that was left out of the models, since it changes no class."""
    determined_by: list[str]
    """The quasi-identifiers that it follows from."""


class ModelEstimates(ResponseBody):
    copula: float
    """By the Gaussian copula."""
    pitman_yor: float
    """By the Pitman-Yor model of class sizes."""
    latent_class: float
    """By the latent-class model."""


class RecordChances(ResponseBody):
    sample_matches: int
    """The people in the table who have these values. One of them is taken to be this person."""
    p_unique: float
    """The probability that nobody else in the population has these values."""
    p_correct_match: float
    """The probability that somebody who has these values is this person."""
    copula_p_unique: float
    """`p_unique` by the Gaussian copula alone."""
    copula_p_correct_match: float
    """`p_correct_match` by the Gaussian copula alone."""


class PopulationUniqueness(Interval):
    population_size: int
    """As in the request."""
    correct_match: float
    """The probability that a match is right, on average over the table's people."""
    likely_uniques: int
    """The table's people whose probability of being unique in the population is above 95%."""
    models: ModelEstimates
    """What each model gives alone."""
    determined_columns: list[DeterminedColumn]
    """The quasi-identifiers that follow from others."""
    keys_fix_cluster: bool
    """Whether the keys reveal the cluster, so that unique in the table means unique everywhere."""
    records: list[RecordChances]
    """For each of the request's `records`."""


class DirectIdentifier(ResponseBody):
    column: str
    """Any column of the table, whether the request names it or not."""
    kind: Literal["email", "phone", "ip_address", "near_unique"]
    """What its cells look like."""
    share: float
    """The share of its filled cells that do."""


class RiskResult(ResponseBody):
    verdict: str
    """The main finding in one sentence."""
    rows: int
    """The table's rows."""
    people: int
    """The table's people: its rows, unless there is a privacy unit."""
    privacy_unit: str | None
    """The column by which people were counted."""
    k: int
    """The fewest people who share any combination of the quasi-identifiers."""
    classes: int
    """The number of such combinations."""
    class_sizes: list[ClassSizes]
    """The distribution of equivalence class sizes."""
    sample_uniques: int
    """The people who are alone in an equivalence class."""
    sample_uniqueness: float
    """Their share of the table's people."""
    expected_reidentifications: float
    """The sum of everybody's individual risk."""
    global_risk: float
    """The mean individual risk."""
    max_risk: float
    """The greatest individual risk."""
    household: HouseholdRisk | None
    """Given a `household` column."""
    sensitive: dict[str, Diversity]
    """By sensitive column."""
    suda: Suda | None
    """The search for minimal sample uniques; null on Spark. records.csv has each row's scores."""
    worst_subsets: list[WorstSubset]
    """One for each number of columns. All subsets are in subsets.csv."""
    population_uniqueness: PopulationUniqueness | None
    """Given a `population_size`."""
    direct_identifiers: list[DirectIdentifier]
    """The columns that seem to name people outright."""
    notes: list[str]
    """What deserves a second look, such as lines of an uploaded file that were skipped."""
