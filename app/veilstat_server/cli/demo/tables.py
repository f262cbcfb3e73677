"""Generated tables. Nobody in them exists."""

import numpy as np
import pyarrow as pa

REGIONS = ["North", "East", "South", "West", "Capital", "Islands"]
EDUCATION = ["Primary", "Secondary", "Vocational", "Bachelor", "Postgraduate"]
WORK = ["Employed", "Self-employed", "Unemployed", "Student", "Retired"]
SEXES = ["Female", "Male"]

CITY = [9.90, 53.50, 10.10, 53.62]
"""West, south, east and north."""

# Places are shares of the city's width and height.
_HOMES = np.array([[0.18, 0.75], [0.22, 0.25], [0.8, 0.8], [0.82, 0.22], [0.5, 0.12]])
_OFFICES = np.array([[0.48, 0.52], [0.62, 0.6]])
_NIGHTLIFE = np.array([0.36, 0.42])


def census(people: int, random: np.random.Generator) -> pa.Table:
    """Adults, one a row, whose pay depends on their age, schooling, work and region."""
    age = (18 + 72 * random.beta(1.4, 2.2, people)).astype(int)
    region = random.choice(len(REGIONS), people, p=[0.2, 0.17, 0.22, 0.14, 0.24, 0.03])
    in_capital = region == REGIONS.index("Capital")
    schooling = random.normal(2.6 - age / 70 + 0.6 * in_capital, 1.1).round().clip(0, 4).astype(int)

    work = np.array(WORK)[random.choice(3, people, p=[0.8, 0.13, 0.07])]
    work[age < random.normal(21, 3, people)] = "Student"
    work[age > random.normal(64, 3, people)] = "Retired"
    is_working = np.isin(work, WORK[:2])
    hours = np.where(is_working, random.normal(38, 8, people).clip(5, 80), 0).astype(int)

    log_income = 9.9 + 0.2 * schooling + 0.2 * in_capital - ((age - 50) / 45) ** 2
    income = random.lognormal(log_income - 0.7 * ~is_working, 0.35).round(-1).astype(int)
    return pa.table(
        {
            "age": age,
            "sex": random.choice(SEXES, people),
            "region": np.array(REGIONS)[region],
            "education": np.array(EDUCATION)[schooling],
            "work": work,
            "hours": hours,
            "income": income,
        }
    )


def checkins(people: int, random: np.random.Generator, *, points_each: int = 6) -> pa.Table:
    """A day of commuters: at home, on the way, at work, and for some an evening out."""
    home = _HOMES[random.integers(len(_HOMES), size=people)] + random.normal(0, 0.05, (people, 2))
    office = _OFFICES[random.integers(len(_OFFICES), size=people)]
    office = office + random.normal(0, 0.03, (people, 2))

    user = np.repeat(np.arange(people), points_each)
    hour = random.uniform(0, 24, len(user))
    way_to_work = np.interp(hour, [6, 10, 16, 20], [0, 1, 1, 0])[:, None]
    place = home[user] + way_to_work * (office - home)[user]
    is_out = (hour > 19) & (user % 3 == 0)
    place[is_out] = random.normal(_NIGHTLIFE, 0.025, (is_out.sum(), 2))

    longitude, latitude = (CITY[:2] + place * np.subtract(CITY[2:], CITY[:2])).round(5).T
    time = np.datetime64("2026-06-01") + (hour * 3600).astype("timedelta64[s]")
    return pa.table({"user_id": user, "time": time, "latitude": latitude, "longitude": longitude})
