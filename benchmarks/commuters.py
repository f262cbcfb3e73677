"""Generated commuters, and the baseline that synthetic tracks are held against."""

import numpy as np

from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.tilings import Grid
from veilstat.dp.trajectories.trips import Trips, changes, to_degrees

BBOX = [13.1, 52.35, 13.7, 52.65]


def commuters(people, points_a_trip=12, days=1, seed=0):
    """Each goes from a suburb to work, mostly to a near centre, along streets and back."""
    random = np.random.default_rng(seed)

    def spots(count, spread):
        return random.normal(0, spread, count) + 1j * random.normal(0, spread, count)

    suburbs, centres = spots(14, 7000), spots(5, 4000)
    homes = random.choice(suburbs, people, p=random.dirichlet(np.full(14, 3))) + spots(people, 1200)
    appeal = random.gumbel(size=(people, 5)) - np.abs(homes[:, None] - centres) / 4000
    works = centres[appeal.argmax(axis=1)] + spots(people, 700)

    way = works - homes
    east, north = np.abs(way.real)[:, None], np.abs(way.imag)[:, None]
    along = np.linspace(0, 1, points_a_trip) * (east + north)
    out = homes[:, None] + np.sign(way.real)[:, None] * np.minimum(along, east)
    out += 1j * np.sign(way.imag)[:, None] * (along - east).clip(0)
    leaves = random.normal([8, 17.5], 0.7, (people, days, 2)) + 24 * np.arange(days)[:, None]
    seconds = 3600 * leaves[..., None] + (along / 7)[:, None, None]
    positions = np.broadcast_to(np.stack([out, out[:, ::-1]], axis=1)[:, None], seconds.shape)

    box = Box(*BBOX)
    middle = complex(box.width_metres, box.height_metres) / 2
    lon, lat = to_degrees(box, middle + positions.ravel() + spots(seconds.size, 10))
    return {
        "user": np.repeat(np.arange(people), seconds[0].size),
        "at": np.datetime64("2024-03-04") + seconds.ravel().astype("timedelta64[s]"),
        "lat": lat,
        "lon": lon,
    }


def markov_chain(real, box, side, count, epsilon, random):
    """First order, on a uniform grid, with Laplace noise and each person weighing 1.

    A fifth of epsilon buys the first cells, and the rest the steps, of which one is to stop.
    """
    size = side**2
    cells = Grid(box, side, side).locate(*to_degrees(box, real.positions))
    arrives = real.opens | changes(cells)
    visits, trips = cells[arrives], real.of_point[arrives]
    owners = real.units[real.first]
    weights = 1 / np.bincount(owners)[owners]
    following = np.where(np.append(changes(trips)[1:], True), size, np.roll(visits, -1))

    def noisy(keys, masses, size, share):
        sums = np.bincount(keys, masses, size) + random.laplace(0, 1 / (share * epsilon), size)
        return sums.clip(0) + 1e-9

    first = noisy(cells[real.first], weights, size, 0.2)
    masses = (weights / np.bincount(trips))[trips]
    steps = noisy(visits * (size + 1) + following, masses, size * (size + 1), 0.8).reshape(size, -1)
    np.fill_diagonal(steps, 0)
    cumulative = np.cumsum(steps / steps.sum(axis=1, keepdims=True))

    active, at = np.arange(count), random.choice(size, count, p=first / first.sum())
    trail = [(active, at)]
    for step in range(100):
        drawn = np.searchsorted(cumulative, at + random.random(len(at))) % (size + 1)
        if step == 0:  # a trip within one cell has two points too
            trail.append((active[drawn == size], at[drawn == size]))
        active, at = active[drawn < size], drawn[drawn < size]
        trail.append((active, at))
    owners, cells = map(np.concatenate, zip(*trail, strict=True))
    order = np.argsort(owners, kind="stable")
    north, east = np.divmod(cells[order], side) + random.random((2, len(order)))
    positions = (east * box.width_metres + 1j * north * box.height_metres) / side
    return Trips(changes(owners[order]), owners[order], positions, np.zeros(len(order), int))
