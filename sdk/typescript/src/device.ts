/** Reports a value from a device without the service ever seeing it. */

import { bytesToHex, randomBytes } from "@noble/hashes/utils.js";

import { valueAt } from "./cells.js";
import { type Config, readConfig } from "./config.js";
import { Endpoint, Refusal } from "./endpoint.js";
import { uniformDraws, type Value } from "./randomizers.js";
import { againstLimit, charge, type Limit, parseState, type Slot, type Spending, type State } from "./state.js";

export { Refusal };

const STATE_KEY = "veilstat";
const MOST_WAITING = 100;

export type Outcome =
  | "sent"
  /** Sent, but not as given: a value is unlisted and there is no other, or a set is too large. */
  | "unlisted"
  | "already_reported"
  /** The service was out of reach or busy. A later call sends the reports that wait. */
  | "retry_later"
  /** A report would cost more than `maxEpsilon` leaves, so this window has none. */
  | "over_limit"
  | "closed";

/** `localStorage`, React Native's `AsyncStorage`, or `fileStorage` from "veilstat-device/node". */
export interface Storage {
  getItem(key: string): string | null | Promise<string | null>;
  setItem(key: string, value: string): void | Promise<void>;
}

export interface DeviceOptions extends Limit {
  url: string;
  /**
   * Holds what the device has spent. Keep it for good: empty storage is a new device, whose
   * reports add to what the old ones revealed.
   */
  storage: Storage;
  /** Unix time in seconds. */
  clock?: () => number;
}

interface Answer {
  kind: Config["takes"];
  valueUnder(config: Config): Value;
}

/**
 * One person's installation of an app.
 *
 * Call a method that reports as often as you like: it makes one report in each of the collection's
 * windows, from the first value of the epoch. It throws a `Refusal` for a wrong name, key or
 * ticket, and a `RangeError` for an unsafe config or the wrong kind of value.
 */
export class Device {
  private readonly options: DeviceOptions & { clock: () => number };

  constructor({ clock = () => Date.now() / 1000, ...options }: DeviceOptions) {
    const { maxEpsilon, renewalSeconds } = options;
    if (!(Number.isFinite(maxEpsilon) && maxEpsilon > 0)) throw new RangeError("maxEpsilon must be a positive number.");
    if (renewalSeconds != null && !(Number.isFinite(renewalSeconds) && renewalSeconds >= 1)) {
      throw new RangeError("renewalSeconds must be 1 or more. Leave it out for a limit for life.");
    }
    this.options = { ...options, clock, url: options.url.replace(/\/+$/, "") };
  }

  /** What counts against `maxEpsilon` now. */
  async epsilonSpent(): Promise<number> {
    return againstLimit((await this.load()).spending, this.options.clock(), this.options);
  }

  /** The sum over all periods of renewal. */
  async epsilonSpentEver(): Promise<number> {
    return (await this.load()).spending.total;
  }

  /** Text, or a number for a collection with bounds. */
  async report(collection: string, value: string | number, reportKey: string, ticket?: string): Promise<Outcome> {
    if (!isText(value) && typeof value !== "number") throw new TypeError('value must be text, such as "yes", or a number.');
    if (Number.isNaN(value)) throw new RangeError("value is NaN. Give a number.");
    return this.attempt(collection, { kind: isText(value) ? "text" : "a number", valueUnder: () => value }, reportKey, ticket);
  }

  /** For a collection with `most_items`. Report an empty set too. */
  async reportSet(collection: string, items: Iterable<string>, reportKey: string, ticket?: string): Promise<Outcome> {
    const listed = [...items];
    if (isText(items) || !listed.every(isText)) throw new TypeError("items must be an array or a set of texts.");
    return this.attempt(collection, { kind: "a set", valueUnder: () => listed }, reportKey, ticket);
  }

  /** For a collection with two questions. */
  async reportPair(collection: string, first: string, second: string, reportKey: string, ticket?: string) {
    if (![first, second].every(isText)) throw new TypeError("Both answers must be text.");
    return this.attempt(collection, { kind: "a pair", valueUnder: () => [first, second] }, reportKey, ticket);
  }

  /** For a collection with a grid. */
  async reportLocation(collection: string, latitude: number, longitude: number, reportKey: string, ticket?: string) {
    const areNumbers = [latitude, longitude].every(Number.isFinite);
    if (!(areNumbers && Math.abs(latitude) <= 90 && Math.abs(longitude) <= 360)) {
      throw new RangeError("Give the latitude and then the longitude, in degrees.");
    }
    const valueUnder = ({ grid }: Config) => valueAt(grid!, latitude, longitude);
    return this.attempt(collection, { kind: "a location", valueUnder }, reportKey, ticket);
  }

  private attempt(collection: string, answer: Answer, reportKey: string, ticket?: string): Promise<Outcome> {
    const route = `/v1/collections/${encodeURIComponent(collection)}`;
    const endpoint = new Endpoint(this.options.url + route, reportKey);
    return inTurn(async () => {
      const [state, now] = [await this.load(), this.options.clock()];
      let slot = state.slots[route] ?? { reported: [0, 0], waiting: [] };
      slot.waiting = slot.waiting.filter(({ expires }) => now < expires);
      const isReported = slot.reported[0] <= now && now < slot.reported[1];
      if (isReported && !slot.waiting.length) return "already_reported";

      const fetched = await endpoint.config();
      const known = fetched ?? slot.config;
      if (!known) return "retry_later";
      const config = readConfig(known);
      if (config.takes !== answer.kind) {
        throw new RangeError(`The collection ${collection} takes ${config.takes}, not ${answer.kind}.`);
      }
      if (slot.config && readConfig(slot.config).identity !== config.identity) {
        slot = { reported: slot.reported, waiting: [] };
      }
      slot.config = known;
      state.slots[route] = slot;

      let outcome: Outcome;
      if (config.closed) outcome = "closed";
      else if (isReported) outcome = slot.waiting.length ? "sent" : "already_reported";
      else outcome = this.makeReport(config, state.spending, slot, answer, now);
      for (const { body } of slot.waiting) {
        if (body.window <= now && now < body.window + config.windowSeconds) body.ticket = ticket ?? body.ticket;
      }
      await this.save(state); // stored before a bit leaves

      if (config.closed || !slot.waiting.length) return outcome;
      if (!fetched) return outcome === "over_limit" ? outcome : "retry_later";
      try {
        return (await sendWaiting(endpoint, slot, config.windowSeconds, now)) ?? outcome;
      } finally {
        await this.save(state);
      }
    });
  }

  /** Charges first, so that the value has no part in whether there is a report. */
  private makeReport(config: Config, spending: Spending, slot: Slot, answer: Answer, now: number): Outcome {
    const { randomizer, windowSeconds } = config;
    const epoch = Math.floor(now / config.epochSeconds);
    const kept = slot.kept?.epoch === epoch ? slot.kept : undefined;
    const earlier = kept?.reports ?? 0;
    const loss = (reports: number) => Math.min(reports * randomizer.epsilon, randomizer.lifetimeEpsilon);
    if (!charge(spending, loss(earlier + 1) - loss(earlier), now, this.options)) return "over_limit";
    const value = answer.valueUnder(config);
    const permanent = kept?.permanent ?? randomizer.respond(value, freshDraws());
    slot.kept = { epoch, permanent, reports: earlier + 1 };

    const start = Math.floor(now / windowSeconds) * windowSeconds;
    slot.reported = [start, start + windowSeconds];
    const body = { ...randomizer.instantaneous(permanent, freshDraws()), window: start };
    const report = { body, key: bytesToHex(randomBytes(16)), expires: slot.reported[1] + config.maxDelaySeconds };
    slot.waiting = [...slot.waiting, report].slice(-MOST_WAITING);
    return randomizer.lists(value) ? "sent" : "unlisted";
  }

  private async load(): Promise<State> {
    return parseState(await this.options.storage.getItem(STATE_KEY));
  }

  private async save(state: State): Promise<void> {
    await this.options.storage.setItem(STATE_KEY, JSON.stringify(state));
  }
}

/** Undefined once nothing waits. An earlier window's report that is refused is given up. */
async function sendWaiting(endpoint: Endpoint, slot: Slot, windowSeconds: number, now: number) {
  for (; slot.waiting.length; slot.waiting.shift()) {
    const { body, key } = slot.waiting[0];
    const late = Math.max(Math.floor((now - body.window) / windowSeconds), 0);
    try {
      if (!(await endpoint.send({ ...body, windows_late: late }, key))) return "retry_later";
    } catch (error) {
      if (error instanceof Refusal && error.status === 409) return "closed";
      if (!(error instanceof Refusal && late)) throw error;
    }
  }
  return undefined;
}

const freshDraws = () => uniformDraws(randomBytes(32));

const isText = (value: unknown) => typeof value === "string";

let queue: Promise<unknown> = Promise.resolve();

/** One call at a time: across a browser's tabs where it can lock them, else within this program. */
async function inTurn(call: () => Promise<Outcome>): Promise<Outcome> {
  const locks = globalThis.navigator?.locks;
  if (locks) return locks.request(STATE_KEY, call);
  const outcome = queue.then(call);
  queue = outcome.catch(() => undefined);
  return outcome;
}
