/** What a device does to a value before it leaves. It must match ../../vectors.json bit for bit. */

import { hmac } from "@noble/hashes/hmac.js";
import { md5 } from "@noble/hashes/legacy.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, createView, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";

import { byDistance, type Grid, MAX_CELLS, OUTSIDE, widthOf } from "./cells.js";

const MAX_EPSILON = 100;
const MAX_STEPS = 16;

export interface RapporParameters {
  k: number;
  h: number;
  m: number;
  p: number;
  q: number;
  f: number;
  hash: string;
}

export interface Config {
  mechanism: string;
  epsilon: number;
  values: string[];
  other: string | null;
  rappor: RapporParameters;
  grid?: Grid | null;
  steps: number[];
  window_seconds: number;
  closed: boolean;
}

export type Report = { values?: number[]; cohorts?: number[]; bits?: string[] };
type Seeds = Record<"permanent" | "cohort", Uint8Array>;

export interface Randomizer {
  /** The privacy loss of one report, and of any number of reports of one value. */
  epsilon: number;
  lifetimeEpsilon: number;
  identity: Uint8Array;
  lists(value: string): boolean;
  respond(value: string, seeds: Seeds): Report;
  /** What is sent of a permanent response. Only RAPPOR randomises it again. */
  instantaneous(kept: Report, fresh: Uint8Array): Report;
}

/** Takes the parameters alone: what a config claims about RAPPOR's epsilon is not trusted. */
export function fromConfig(config: Config): Randomizer {
  const { mechanism, grid } = config;
  check(["rr", "oue", "rappor", "staircase"].includes(mechanism), "its mechanism is not known");
  const gridIdentity = grid ? checkedGrid(grid) : [];
  const make = mechanism === "rappor" ? () => rappor(config.rappor) : dictionary;
  const randomizer = mechanism === "staircase" ? staircase(config) : make(config);
  randomizer.identity = concatBytes(randomizer.identity, fields(gridIdentity));
  check(randomizer.epsilon > 0 && randomizer.epsilon <= MAX_EPSILON, "epsilon is out of range");
  return randomizer;
}

/**
 * `scope` names the collection with all its parameters, and `tag` the response, without showing the
 * value. Every parameter goes into the seed: the same draws under two configs could betray the value.
 */
export function permanentResponse(
  randomizer: Randomizer,
  collection: string,
  value: string,
  secret: Uint8Array,
): { scope: string; tag: string; kept: Report } {
  const scope = [fields([collection]), randomizer.identity];
  const permanent = mac(secret, fields(["permanent"]), ...scope, fields([value]));
  const cohort = mac(secret, fields(["cohort"]), ...scope);
  const tagOf = (seed: Uint8Array) => bytesToHex(mac(seed, utf8ToBytes("tag")).subarray(0, 16));
  const kept = randomizer.respond(value, { permanent, cohort });
  return { scope: tagOf(cohort), tag: tagOf(permanent), kept };
}

function dictionary({ mechanism, epsilon, values, other }: Config): Randomizer {
  check(typeof epsilon === "number", "epsilon is not a number");
  check(Array.isArray(values) && values.length >= 2, "it has fewer than two values");
  const size = values.length;
  const otherPosition = other == null ? -1 : values.indexOf(other);
  check(other == null || otherPosition >= 0, "other is not one of its values");
  const odds = Math.exp(epsilon);
  const lists = (value: string) => otherPosition >= 0 || values.includes(value);
  return {
    epsilon,
    lifetimeEpsilon: epsilon,
    identity: fields([mechanism, epsilon, otherPosition, size, ...values]),
    lists,
    instantaneous: (kept) => kept,
    respond(value, { permanent }) {
      const draw = uniformDraws(permanent);
      // Staying silent about an unlisted value would give it away, so a random one stands in.
      let position = Math.floor(draw() * size);
      if (lists(value)) position = values.includes(value) ? values.indexOf(value) : otherPosition;
      if (mechanism === "oue") {
        return { bits: [hexadecimal(size, (bit) => draw() < 1 / (bit === position ? 2 : odds + 1))] };
      }
      const lies = draw() < size / (odds + size - 1);
      return { values: [lies ? Math.floor(draw() * size) : position] };
    },
  };
}

/** What the grid adds to a randomizer's identity. */
function checkedGrid(grid: Grid): (string | number)[] {
  const { bbox, columns, rows } = grid;
  const sides = [columns, rows, columns * rows];
  check(sides.every((side) => isCount(side, MAX_CELLS)) && sides[2] >= 2, "its grid is out of range");
  check(Array.isArray(bbox) && bbox.length === 4 && bbox.every(Number.isFinite), "it has no box");
  check(widthOf(grid) > 0 && bbox[3] > bbox[1], "its box is empty");
  return ["grid", ...bbox, columns, rows];
}

/** Each step favours so many of the nearest cells. The position after the last cell is outside. */
function staircase({ epsilon, grid, steps }: Config): Randomizer {
  check(typeof epsilon === "number", "epsilon is not a number");
  check(Boolean(grid) && Array.isArray(steps), "it has no grid or no steps");
  const size = grid!.columns * grid!.rows;
  const fit = steps.every((step) => isCount(step, size - 1));
  check(fit && isCount(steps.length, MAX_STEPS), "its steps are out of range");
  const ranks = steps.flatMap((step) => Array.from({ length: step }, (_, rank) => rank));
  const width = ranks.length / steps.length;
  return {
    epsilon,
    lifetimeEpsilon: epsilon,
    identity: fields(["staircase", epsilon, steps.length, ...steps]),
    lists: () => true,
    instantaneous: (kept) => kept,
    respond(value, { permanent }) {
      const draw = uniformDraws(permanent);
      if (draw() < (size + width) / (size + Math.exp(epsilon) * width)) {
        return { values: [Math.min(Math.floor(draw() * (size + width)), size)] };
      }
      if (value === OUTSIDE) return { values: [size] };
      return { values: [byDistance(grid!, Number(value))[ranks[Math.floor(draw() * ranks.length)]]] };
    },
  };
}

function rappor(parameters: RapporParameters): Randomizer {
  const { k, h, m, p, q, f, hash } = parameters;
  check(hash === "python" || hash === "java", "its hash is not known");
  check(isCount(k, 4096) && isCount(m, 1024), "k or m is out of range");
  check(isCount(h, hash === "python" ? 16 : 8), "h is out of range");
  check([p, q, f].every(isChance), "p, q or f is out of range");
  const coin = (f * (p + q)) / 2;
  const [absent, present] = [coin + (1 - f) * p, coin + (1 - f) * q];
  return {
    epsilon: h * Math.abs(Math.log((present * (1 - absent)) / (absent * (1 - present)))),
    lifetimeEpsilon: f > 0 ? 2 * h * Math.log(2 / f - 1) : Infinity,
    identity: fields(["rappor", k, h, m, p, q, f, hash]),
    lists: () => true,
    respond(value, seeds) {
      const cohort = Math.floor(uniformDraws(seeds.cohort)() * m);
      const bloom = bloomBits(parameters, value, cohort);
      const permanent = uniformDraws(seeds.permanent);
      const bits = hexadecimal(k, (bit) => {
        const draw = permanent();
        return draw < f ? draw < f / 2 : bloom.includes(bit);
      });
      return { cohorts: [cohort], bits: [bits] };
    },
    instantaneous(kept, fresh) {
      const [bytes, draw] = [hexToBytes(kept.bits![0]).reverse(), uniformDraws(fresh)];
      const bits = hexadecimal(k, (bit) => draw() < ((bytes[bit >> 3] >> (bit & 7)) & 1 ? q : p));
      return { ...kept, bits: [bits] };
    },
  };
}

/** The h positions that a value sets in a cohort's filter, as in Google's clients. */
export function bloomBits({ k, h, hash }: RapporParameters, value: string, cohort: number) {
  const digest = createView(md5(concatBytes(fourBytes(cohort), utf8ToBytes(value))));
  const word = (i: number) => (hash === "python" ? digest.getUint8(i) : digest.getUint16(2 * i));
  return Array.from({ length: h }, (_, i) => word(i) % k);
}

export function isCount(count: number, most: number): boolean {
  return Number.isInteger(count) && count >= 1 && count <= most;
}

function isChance(chance: number): boolean {
  return typeof chance === "number" && chance >= 0 && chance <= 1;
}

export function check(holds: boolean, fault: string): void {
  if (!holds) throw new RangeError(`The collection's config is not safe to use: ${fault}.`);
}

/** Numbers in [0, 1) of 53 bits each, from HMAC-SHA256 in counter mode. */
function uniformDraws(seed: Uint8Array): () => number {
  let drawn = 0;
  let block: DataView;
  return () => {
    if (drawn % 4 === 0) block = createView(mac(seed, fourBytes(drawn / 4)));
    const at = 8 * (drawn++ % 4);
    return (block.getUint32(at) * 2 ** 21 + (block.getUint32(at + 4) >>> 11)) / 2 ** 53;
  };
}

function mac(key: Uint8Array, ...parts: Uint8Array[]): Uint8Array {
  return hmac(sha256, key, concatBytes(...parts));
}

/** Text as its length and its UTF-8, numbers as doubles: the same bytes in every language. */
function fields(items: (string | number)[]): Uint8Array {
  const parts = items.flatMap((item) => {
    if (typeof item === "string") return [fourBytes(utf8ToBytes(item).length), utf8ToBytes(item)];
    const bytes = new Uint8Array(8);
    createView(bytes).setFloat64(0, item);
    return [bytes];
  });
  return Uint8Array.from(parts.flatMap((part) => [...part]));
}

function fourBytes(number: number): Uint8Array {
  return Uint8Array.of(number >>> 24, number >>> 16, number >>> 8, number);
}

/** Asks for the bits from the first to the last, and writes whole bytes with the last bit first. */
function hexadecimal(size: number, isSet: (bit: number) => boolean): string {
  const bytes = new Uint8Array(Math.ceil(size / 8));
  for (let bit = 0; bit < size; bit++) if (isSet(bit)) bytes[bit >> 3] |= 1 << (bit & 7);
  return bytesToHex(bytes.reverse());
}
