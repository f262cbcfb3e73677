/**
 * What a device does to a value before it leaves. It must match ../../vectors.json bit for bit.
 * A randomizer checks its parameters when it is made, and then takes the same steps and the same
 * number of draws for every value. The Python library explains each mechanism.
 */

import { hmac } from "@noble/hashes/hmac.js";
import { md5 } from "@noble/hashes/legacy.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, createView, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";

import { checkedGrid, type Grid, nearest, OUTSIDE } from "./cells.js";
import { check, isNumber, isWhole } from "./checks.js";

const MAX_EPSILON = 100;
const MAX_VALUES = 20_000;
const MAX_STEPS = 16;
const MAX_ITEMS = 100;
const MAX_BOUND = 1e100;
const LEVELS = 256;

export interface RapporParameters {
  k: number;
  h: number;
  m: number;
  p: number;
  q: number;
  f: number;
  hash: string;
}

interface Listed {
  values: string[];
  other?: string | null;
}

/** A config as it should be. Nothing of it is used before it is checked. */
export interface Parameters extends Listed {
  mechanism: string;
  epsilon: number;
  rappor: RapporParameters;
  grid?: Grid | null;
  steps: number[];
  most_items: number;
  questions?: Listed[] | null;
  bounds: number[];
  width: number;
}

export type Report = { values?: number[]; cohorts?: number[]; bits?: string[] };
export type Value = string | number | string[];
type Draw = () => number;

export interface Randomizer<Taken = Value> {
  takes: "text" | "a number" | "a set" | "a pair";
  /** The privacy loss of one report, and of any number of reports of one permanent response. */
  epsilon: number;
  lifetimeEpsilon: number;
  /** The parameters that it uses. */
  identity: unknown[];
  /** Whether the collection can take the value as it is. */
  lists(value: Taken): boolean;
  respond(value: Taken, draw: Draw): Report;
  /** What is sent of a permanent response. Only RAPPOR randomises it again. */
  instantaneous(kept: Report, draw: Draw): Report;
}

/** Takes the parameters alone: what a config claims about RAPPOR's epsilon is not trusted. */
export function fromConfig(config: Parameters): Randomizer {
  switch (config.mechanism) {
    case "rr":
    case "oue":
      return config.questions == null ? dictionary(config) : pair(config);
    case "set_rr":
    case "set_oue":
      return itemSet(config);
    case "square_wave":
      return squareWave(config);
    case "staircase":
      return staircase(config);
    case "rappor":
      return rappor(config.rappor);
  }
  throw new RangeError("The collection's mechanism is not known. Update this library.");
}

/** What all mechanisms share that randomise once. */
function oneTime({ mechanism, epsilon }: Parameters, ...identity: unknown[]) {
  check(isNumber(epsilon, Number.MIN_VALUE, MAX_EPSILON), "epsilon is out of range");
  return {
    epsilon,
    lifetimeEpsilon: epsilon,
    identity: [mechanism, epsilon, ...identity],
    lists: () => true,
    instantaneous: (kept: Report) => kept,
  };
}

function choices(listed: Listed) {
  check(Array.isArray(listed?.values), "it has no list of values");
  const { values, other = null } = listed;
  const positions = new Map<string | null, number>(values.map((value, position) => [value, position]));
  check(isWhole(values.length, 2, MAX_VALUES), "it has too few values or too many");
  check(values.every((value) => typeof value === "string"), "a value is not text");
  check(positions.size === values.length, "a value is listed twice");
  check(other === null || positions.has(other), "other is not one of its values");
  const otherPosition = positions.get(other) ?? -1;
  const find = (value: string) => positions.get(value) ?? otherPosition;
  /** Staying silent about an unlisted value would give it away, so a random one stands in. */
  function position(value: string, draw: Draw) {
    const [found, random] = [find(value), below(values.length, draw)];
    return found < 0 ? random : found;
  }
  return { size: values.length, identity: [values, other], find, position };
}

function respondAt({ mechanism, epsilon }: Parameters, size: number, position: number, draw: Draw): Report {
  const odds = Math.exp(epsilon);
  if (mechanism === "oue") {
    const rates = [1 / (odds + 1), 0.5];
    return { bits: [hexadecimal(size, (bit) => draw() < rates[+(bit === position)])] };
  }
  const [lies, random] = [draw() < size / (odds + size - 1), below(size, draw)];
  return { values: [lies ? random : position] };
}

function dictionary(config: Parameters): Randomizer<string> {
  const { size, identity, find, position } = choices(config);
  return {
    ...oneTime(config, identity),
    takes: "text",
    lists: (value) => find(value) >= 0,
    respond: (value, draw) => respondAt(config, size, position(value, draw), draw),
  };
}

function pair(config: Parameters): Randomizer<string[]> {
  check(Array.isArray(config.questions) && config.questions.length === 2, "it has not two questions");
  const [first, second] = config.questions!.map(choices);
  check(first.size * second.size <= MAX_VALUES, "it has too many pairs");
  return {
    ...oneTime(config, first.identity, second.identity),
    takes: "a pair",
    lists: (value) => Math.min(first.find(value[0]), second.find(value[1])) >= 0,
    respond(value, draw) {
      const position = first.position(value[0], draw) * second.size + second.position(value[1], draw);
      return respondAt(config, first.size * second.size, position, draw);
    },
  };
}

function itemSet(config: Parameters): Randomizer<string[]> {
  const [{ size, identity, find }, most] = [choices(config), config.most_items];
  check(isWhole(most, 1, Math.min(MAX_ITEMS, size)), "most_items is out of range");

  /** Just `most` positions, by selection sampling. Those from `size` on are blanks. */
  function membersOf(items: string[], draw: Draw) {
    const held = new Set(items.map(find));
    held.delete(-1);
    const members = Array.from({ length: most + 1 }, (_, blank) => size + blank);
    let [taken, left] = [0, held.size];
    for (let position = 0; position < size; position++) {
      const isHeld = +held.has(position);
      const takes = +(draw() * left < most - taken) & isHeld;
      members[takes ? taken : most] = position;
      taken += takes;
      left -= isHeld;
    }
    return members.slice(0, most);
  }

  return {
    ...oneTime(config, identity, most),
    takes: "a set",
    lists(items) {
      const found = new Set(items.map(find));
      return !found.has(-1) && found.size <= most;
    },
    respond(items, draw) {
      const [members, odds] = [membersOf(items, draw), Math.exp(config.epsilon)];
      if (config.mechanism === "set_rr") {
        const lies = draw() < (size + most) / (size + most * odds);
        const [random, member] = [below(size + most, draw), members[below(most, draw)]];
        return { values: [Math.min(lies ? random : member, size)] };
      }
      const absent = 1 / (2 * most - 1 + most * odds);
      const sums = [1];
      while (sums.length < most) sums.unshift(1 + (1 - absent) * sums[0]);
      // Either all bits are independent, or they are drawn given that some member's is set.
      let owesABit = draw() >= 1 / (1 + (odds - 1) * absent * sums[0]);
      const bits = Array.from({ length: size + most }, () => draw() < absent);
      members.forEach((member, at) => {
        bits[member] = draw() < (owesABit ? 1 / sums[at] : absent);
        owesABit &&= !bits[member];
      });
      return { bits: [hexadecimal(size, (bit) => bits[bit])] };
    },
  };
}

function squareWave(config: Parameters): Randomizer<number> {
  const { epsilon, bounds, width } = config;
  const isBound = (bound: number) => isNumber(bound, -MAX_BOUND, MAX_BOUND);
  check(Array.isArray(bounds) && bounds.length === 2 && bounds.every(isBound), "it has no bounds");
  const [low, high] = bounds;
  check(low < high && isWhole(width, 1, LEVELS), "its bounds or its width are out of range");
  return {
    ...oneTime(config, bounds, width),
    takes: "a number",
    respond(value, draw) {
      const exact = ((Math.min(Math.max(value, low), high) - low) / (high - low)) * LEVELS;
      const level = Math.min(Math.floor(exact + draw()), LEVELS);
      const lies = draw() < (LEVELS + width) / (LEVELS + width * Math.exp(epsilon));
      const [random, near] = [below(LEVELS + width, draw), level + below(width, draw)];
      return { values: [lies ? random : near] };
    },
  };
}

/** Each step favours so many of the nearest cells. The position after the last cell is outside. */
function staircase(config: Parameters): Randomizer<string> {
  const { epsilon, steps } = config;
  check(config.grid != null && Array.isArray(steps), "it has no grid or no steps");
  const grid = checkedGrid(config.grid!);
  const size = grid.columns * grid.rows;
  const fit = steps.every((step) => isWhole(step, 1, size - 1));
  check(fit && isWhole(steps.length, 1, MAX_STEPS), "its steps are out of range");
  const ranks = steps.flatMap((step) => Array.from({ length: step }, (_, rank) => rank));
  const width = ranks.length / steps.length;
  return {
    ...oneTime(config, steps),
    takes: "text",
    respond(value, draw) {
      const lies = draw() < (size + width) / (size + Math.exp(epsilon) * width);
      const random = Math.min(below(size + width, draw), size);
      const isOutside = value === OUTSIDE;
      const near = nearest(grid, Number(isOutside ? "0" : value), ranks[below(ranks.length, draw)]);
      return { values: [lies ? random : isOutside ? size : near] };
    },
  };
}

function rappor(parameters: RapporParameters): Randomizer<string> {
  check(parameters != null, "it has no parameters");
  const { k, h, m, p, q, f, hash } = parameters;
  check(hash === "python" || hash === "java", "its hash is not known");
  check(isWhole(k, 1, 4096) && isWhole(m, 1, 1024), "k or m is out of range");
  check(isWhole(h, 1, hash === "python" ? 16 : 8), "h is out of range");
  check([p, q, f].every((probability) => isNumber(probability, 0, 1)), "p, q or f is out of range");
  const coin = (f * (p + q)) / 2;
  const [absent, present] = [coin + (1 - f) * p, coin + (1 - f) * q];
  const epsilon = h * Math.abs(Math.log((present * (1 - absent)) / (absent * (1 - present))));
  check(isNumber(epsilon, Number.MIN_VALUE, MAX_EPSILON), "epsilon is out of range");
  return {
    takes: "text",
    epsilon,
    lifetimeEpsilon: f > 0 ? 2 * h * Math.log(2 / f - 1) : Infinity,
    identity: ["rappor", k, h, m, p, q, f, hash],
    lists: () => true,
    respond(value, draw) {
      const [cohort, bloom] = [below(m, draw), new Uint8Array(k)];
      for (const bit of bloomBits(parameters, value, cohort)) bloom[bit] = 1;
      const bits = hexadecimal(k, (bit) => {
        const drawn = draw();
        return drawn < f ? drawn < f / 2 : bloom[bit] === 1;
      });
      return { cohorts: [cohort], bits: [bits] };
    },
    instantaneous(kept, draw) {
      const [bytes, rates] = [hexToBytes(kept.bits![0]).reverse(), [p, q]];
      return { ...kept, bits: [hexadecimal(k, (bit) => draw() < rates[(bytes[bit >> 3] >> (bit & 7)) & 1])] };
    },
  };
}

/** The h positions that a value sets in a cohort's filter, as in Google's clients. */
export function bloomBits({ k, h, hash }: RapporParameters, value: string, cohort: number) {
  const digest = createView(md5(concatBytes(fourBytes(cohort), utf8ToBytes(value))));
  const word = (i: number) => (hash === "python" ? digest.getUint8(i) : digest.getUint16(2 * i));
  return Array.from({ length: h }, (_, i) => word(i) % k);
}

/** Numbers in [0, 1) of 53 bits each, from HMAC-SHA256 in counter mode. */
export function uniformDraws(seed: Uint8Array): Draw {
  let drawn = 0;
  let block: DataView;
  return () => {
    if (drawn % 4 === 0) block = createView(hmac(sha256, seed, fourBytes(drawn / 4)));
    const at = 8 * (drawn++ % 4);
    return (block.getUint32(at) * 2 ** 21 + (block.getUint32(at + 4) >>> 11)) / 2 ** 53;
  };
}

function below(limit: number, draw: Draw): number {
  return Math.floor(draw() * limit);
}

function fourBytes(number: number): Uint8Array {
  return Uint8Array.of(number >>> 24, number >>> 16, number >>> 8, number);
}

/** Asks for the bits from the first to the last, and writes whole bytes with the last bit first. */
function hexadecimal(size: number, isSet: (bit: number) => boolean): string {
  const bytes = new Uint8Array(Math.ceil(size / 8));
  for (let bit = 0; bit < size; bit++) bytes[bit >> 3] |= +isSet(bit) << (bit & 7);
  return bytesToHex(bytes.reverse());
}
