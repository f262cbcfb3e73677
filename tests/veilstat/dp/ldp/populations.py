"""Tallies drawn straight from their distribution, which is far quicker than report by report."""

import math

import numpy as np

from veilstat.dp.ldp.candidates import hash_candidates
from veilstat.dp.ldp.decoding import RapporDecoder, bloom_matrix, decode_dictionary
from veilstat.dp.ldp.tally import Tally
from veilstat_client.randomizers import LEVELS, Dictionary, Rappor

PAPER = Rappor(k=128, h=2, m=16, p=0.5, q=0.75, f=0.5)


def names(count, prefix="v"):
    return tuple(f"{prefix}{number}" for number in range(count))


def one_time_rappor(epsilon, k=128, h=2, m=16):
    return Rappor(k, h, m, p=0, q=1, f=2 / (1 + math.exp(epsilon / (2 * h))))


def sparse_shares():
    weights = np.concatenate([np.exp(-0.05 * np.arange(100)), np.zeros(100)])
    return weights / weights.sum()


def dictionary_tally(dictionary, shares, devices, random, windows=1):
    absent, present = dictionary.rates
    if dictionary.mechanism == "rr":
        ones = random.multinomial(devices, absent + (present - absent) * np.asarray(shares))
    else:
        held = random.multinomial(devices, shares)
        ones = random.binomial(held, present) + random.binomial(devices - held, absent)
    return Tally(windows * np.array([[devices, *ones]]))


def rappor_tally(rappor, values, shares, devices, random, windows=1):
    """The same devices report in every window."""
    sizes = random.multinomial(devices, np.full(rappor.m, 1 / rappor.m))[:, None]
    filters, k = bloom_matrix(rappor, hash_candidates(rappor, values)), rappor.k
    held = random.multinomial(sizes[:, 0], shares)
    true = np.array([filters[c * k : (c + 1) * k] @ held[c] for c in range(rappor.m)], np.int64)
    kept = random.binomial(true, 1 - rappor.f / 2) + random.binomial(sizes - true, rappor.f / 2)
    ones = random.binomial(windows * kept, rappor.q)
    ones += random.binomial(windows * (sizes - kept), rappor.p)
    return Tally(np.hstack([windows * sizes, ones]))


def wave_tally(wave, numbers, devices, random):
    """Of devices whose numbers are drawn from those given."""
    levels = np.interp(numbers, wave.bounds, (0, LEVELS))
    below, part = levels.astype(int), levels % 1
    shares = np.bincount(below, 1 - part, LEVELS + 2) + np.bincount(below + 1, part, LEVELS + 2)
    absent, present = wave.rates
    covered = np.convolve(shares[:-1] / len(levels), np.ones(wave.width))
    ones = random.multinomial(devices, absent + (present - absent) * covered)
    return Tally(np.array([[devices, *ones]]))


def best_known_variance(epsilon, bounds, numbers):
    """The noise of one report by Duchi's mechanism or the piecewise one (Wang and others 2019)."""
    square, root = np.mean(np.interp(numbers, bounds, (-1, 1)) ** 2), math.exp(epsilon / 2)
    duchi = 1 / math.tanh(epsilon / 2) ** 2 - square
    piecewise = square / (root - 1) + (root + 3) / (3 * (root - 1) ** 2)
    return min(duchi, piecewise) * ((bounds[1] - bounds[0]) / 2) ** 2


def trials(randomizer, shares, runs, *, devices=10**6, windows=1, repeats=None, listed=slice(None)):
    random, repeats = np.random.default_rng(2027), repeats or windows
    if isinstance(randomizer, Dictionary):
        tallies = (
            dictionary_tally(randomizer, shares, devices, random, windows) for _ in range(runs)
        )
        return [decode_dictionary(randomizer, tally, repeats) for tally in tallies]
    values = names(len(shares))
    decoder = RapporDecoder(randomizer, hash_candidates(randomizer, values[listed]))
    return [
        decoder.decode(rappor_tally(randomizer, values, shares, devices, random, windows), repeats)
        for _ in range(runs)
    ]


def coverage(results, shares):
    return np.mean([(one.low <= shares) & (shares <= one.high) for one in results])


def l1_error(results, shares):
    return np.mean([np.abs(one.shares - shares).sum() for one in results])
