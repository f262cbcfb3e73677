"""Exact counts of why rows are or are not on a map, for the dataset's owner alone."""

from collections import Counter

from sqlglot import exp

from veilstat.engines import track_sql
from veilstat.engines.censoring import outside
from veilstat.engines.expressions import Sql, case, integer
from veilstat.engines.points import Binning
from veilstat.engines.scan import Scan
from veilstat.engines.session import Session
from veilstat.privacy.plan.terms import Rows
from veilstat.privacy.policy import Policy


def count_points(session: Session, policy: Policy, binning: Binning) -> Counter[str]:
    """The rows that match the filter, by the first reason to leave them out, or else as `used`."""
    scan = Scan(session, policy, Rows(binning.filter))
    builder = scan.builder()
    compiler, box = builder.expressions, binning.tiling.box
    latitude, longitude = map(compiler.number, (binning.latitude, binning.longitude))
    in_box = track_sql.in_box(latitude, longitude, box)
    reasons: dict[str, Sql] = {
        "no_coordinates": exp.or_(latitude.is_(exp.Null()), longitude.is_(exp.Null())),
        "no_fix": exp.and_(latitude.eq(0), longitude.eq(0)),
        "inside_if_swapped": exp.and_(exp.not_(in_box), track_sql.in_box(longitude, latitude, box)),
        "off_the_globe": exp.not_(track_sql.has_fix(latitude, longitude)),
        "outside_box": exp.not_(in_box),
    }
    if binning.time is not None:
        moment = track_sql.microseconds(compiler.compile(binning.time))
        reasons["no_time"] = moment.is_(exp.Null())
        reasons["outside_period"] = exp.not_(
            track_sql.in_period(moment, binning.frames, binning.time.type)
        )
    reasons["censored"] = exp.not_(outside(latitude, longitude, binning.areas))

    names = [*reasons, "used"]
    branches = [(condition, integer(names.index(name))) for name, condition in reasons.items()]
    reason = case(branches, integer(names.index("used")))
    select = builder.view(reason, exp.Count(this=exp.Star())).group_by(integer(1), copy=False)
    found, rows = (column.to_pylist() for column in scan.run(builder.finish(select)).columns)
    return Counter({names[index]: count for index, count in zip(found, rows, strict=True)})
