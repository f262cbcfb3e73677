/** Reports a value from a device without the service ever seeing it. */

import { bytesToHex, hexToBytes, randomBytes } from "@noble/hashes/utils.js";

import { valueAt } from "./cells.js";
import { check, type Config, fromConfig, isCount, permanentResponse, type Report } from "./randomizers.js";

const STATE_KEY = "veilstat";
const RETRY_SECONDS = 24 * 3600 - 300; // the service forgets an idempotency key after 24 hours
const TIMEOUT_MILLISECONDS = 30_000;
const ROUNDING = 1e-9;

export type Outcome =
  | "sent"
  /** Sent, with a random value in place of this one: the dictionary lacks it and has no other. */
  | "unlisted"
  | "already_reported"
  /** The service was out of reach or busy. The next call tries again, with the same bits. */
  | "retry_later"
  /** The value would cost more than `maxEpsilon` leaves. The last one sent, if any, stood in. */
  | "over_limit"
  | "closed";

/** `localStorage`, React Native's `AsyncStorage`, or `fileStorage` from "veilstat-device/node". */
export interface Storage {
  getItem(key: string): string | null | Promise<string | null>;
  setItem(key: string, value: string): void | Promise<void>;
}

export interface DeviceOptions {
  url: string;
  /**
   * Holds the device's secret and what it has spent. Keep it for good: empty storage is a new
   * device, whose reports add to what the old ones revealed.
   */
  storage: Storage;
  /** The limit on the privacy loss over all collections, values and configs. */
  maxEpsilon: number;
  /** Unix time in seconds. */
  clock?: () => number;
}

/** The service refused a request that a retry would not mend, such as one with a wrong key. */
export class Refusal extends Error {
  override name = "Refusal";

  constructor(
    readonly status: number,
    problem: string,
  ) {
    super(`The service answered ${status}: ${problem}`);
  }
}

interface Slot {
  windowSeconds: number;
  window: number;
  unsent?: { report: Report; key: string; made: number };
}

interface State {
  secret: string;
  responses: Record<string, { reports: number; epsilon: number }>;
  /** By scope, the permanent response that was sent last. */
  last?: Record<string, { tag: string; kept: Report }>;
  /** By the collection's route. */
  slots: Record<string, Slot>;
}

/** A value, or a latitude and a longitude. */
type Answer = string | [number, number];

interface Target {
  route: string;
  reportKey: string;
}

/** One person's installation of an app. */
export class Device {
  private readonly options: Required<DeviceOptions>;

  constructor({ clock = () => Date.now() / 1000, ...options }: DeviceOptions) {
    if (!(Number.isFinite(options.maxEpsilon) && options.maxEpsilon > 0)) {
      throw new RangeError("maxEpsilon must be a positive number.");
    }
    this.options = { ...options, clock, url: options.url.replace(/\/+$/, "") };
  }

  async epsilonSpent(): Promise<number> {
    return spent(await this.load());
  }

  /**
   * Call this as often as you like: it sends one report in each of the collection's windows.
   * Throws a `Refusal` for a wrong name or key, and a `RangeError` for an unsafe config.
   */
  async report(collection: string, value: string, reportKey: string): Promise<Outcome> {
    if (typeof value !== "string") throw new TypeError('value must be text, such as "yes".');
    return this.attempt(collection, value, reportKey);
  }

  /** As `report`, for a collection with a grid. Each cell reported from counts as a value. */
  async reportLocation(collection: string, latitude: number, longitude: number, reportKey: string) {
    const areNumbers = [latitude, longitude].every(Number.isFinite);
    if (!(areNumbers && Math.abs(latitude) <= 90 && Math.abs(longitude) <= 360)) {
      throw new RangeError("Give the latitude and then the longitude, in degrees.");
    }
    return this.attempt(collection, [latitude, longitude], reportKey);
  }

  private attempt(collection: string, answer: Answer, reportKey: string): Promise<Outcome> {
    const target = { route: `/v1/collections/${encodeURIComponent(collection)}`, reportKey };
    return inTurn(async () => {
      const state = await this.load();
      const now = this.options.clock();
      const slot: Slot | undefined = state.slots[target.route];
      if (slot?.unsent && Math.abs(now - slot.unsent.made) < RETRY_SECONDS) {
        return this.sendUnsent(state, target);
      }
      if (slot?.window === Math.floor(now / slot?.windowSeconds)) return "already_reported";
      return this.reportAnew(state, target, collection, answer);
    });
  }

  private async reportAnew(state: State, target: Target, collection: string, answer: Answer) {
    const reply = await this.request(target, "config");
    if (typeof reply === "string") return reply;
    const config: Config = JSON.parse(reply.text);
    const randomizer = fromConfig(config);
    const windowSeconds = config.window_seconds;
    check(isCount(windowSeconds, Infinity), "window_seconds is out of range");
    if ((typeof answer === "string") === Boolean(config.grid)) {
      throw new RangeError("Use reportLocation for a collection with a grid, and only for one.");
    }
    const value = typeof answer === "string" ? answer : valueAt(config.grid!, ...answer);
    if (config.closed) return "closed";

    const secret = hexToBytes(state.secret);
    const afford = (tag: string) => {
      const reports = (state.responses[tag]?.reports ?? 0) + 1;
      const epsilon = Math.min(reports * randomizer.epsilon, randomizer.lifetimeEpsilon);
      const responses = { ...state.responses, [tag]: { reports, epsilon } };
      if (!(spent({ ...state, responses }) <= this.options.maxEpsilon + ROUNDING)) return false;
      state.responses = responses;
      return true;
    };
    const { scope, ...wanted } = permanentResponse(randomizer, collection, value, secret);
    // Silence would tell that the value has changed, so over the limit the last response goes again.
    const response = [wanted, state.last?.[scope]].find((one) => one && afford(one.tag));
    if (!response) return "over_limit";
    state.last = { ...state.last, [scope]: response };
    const report = randomizer.instantaneous(response.kept, randomBytes(32));

    const made = this.options.clock();
    const unsent = { report, key: bytesToHex(randomBytes(16)), made };
    state.slots[target.route] = { windowSeconds, window: Math.floor(made / windowSeconds), unsent };
    await this.save(state); // stored before a bit leaves
    const outcome = await this.sendUnsent(state, target);
    if (outcome !== "sent") return outcome;
    if (response !== wanted) return "over_limit";
    return randomizer.lists(value) ? "sent" : "unlisted";
  }

  private async sendUnsent(state: State, target: Target): Promise<Outcome> {
    const { windowSeconds, unsent } = state.slots[target.route];
    const reply = await this.request(target, "reports", unsent);
    if (typeof reply === "string") return reply;
    // It counts in the window in which it arrived, so that window needs no other.
    const window = Math.floor(this.options.clock() / windowSeconds);
    state.slots[target.route] = { windowSeconds, window };
    await this.save(state);
    return "sent";
  }

  private async request(target: Target, part: string, unsent?: Slot["unsent"]) {
    const extra = unsent && { "Content-Type": "application/json", "Idempotency-Key": unsent.key };
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), TIMEOUT_MILLISECONDS);
    let status: number, text: string;
    try {
      const response = await fetch(`${this.options.url}${target.route}/${part}`, {
        method: unsent ? "POST" : "GET",
        headers: { Authorization: `Bearer ${target.reportKey}`, ...extra },
        body: unsent && JSON.stringify(unsent.report),
        credentials: "omit",
        referrerPolicy: "no-referrer", // the page's address may well be the value
        redirect: "error",
        signal: deadline.signal,
      });
      [status, text] = [response.status, await response.text()];
    } catch {
      return "retry_later";
    } finally {
      clearTimeout(timer);
    }
    if (status === 200) return { text };
    if (status === 409) return "closed";
    if (status === 408 || status === 429 || status >= 500) return "retry_later";
    throw new Refusal(status, text);
  }

  private async load(): Promise<State> {
    const stored = await this.options.storage.getItem(STATE_KEY);
    if (stored != null) return JSON.parse(stored);
    return { secret: bytesToHex(randomBytes(32)), responses: {}, slots: {} };
  }

  private async save(state: State): Promise<void> {
    await this.options.storage.setItem(STATE_KEY, JSON.stringify(state));
  }
}

function spent(state: State): number {
  return Object.values(state.responses).reduce((total, { epsilon }) => total + epsilon, 0);
}

let queue: Promise<unknown> = Promise.resolve();

/** One call at a time: across a browser's tabs where it can lock them, else within this program. */
async function inTurn(call: () => Promise<Outcome>): Promise<Outcome> {
  const locks = globalThis.navigator?.locks;
  if (locks) return locks.request(STATE_KEY, call);
  const outcome = queue.then(call);
  queue = outcome.catch(() => undefined);
  return outcome;
}
