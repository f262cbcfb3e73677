/** What a device remembers: its spending, and its reports to each collection. It holds no value. */

import type { SentConfig } from "./config.js";
import type { Report } from "./randomizers.js";

const ROUNDING = 1e-9;
const OLD_RETRY_SECONDS = 24 * 3600 - 300; // how long the service knows a report that names no window

/** Epsilon, added up. Periods of renewal count from 1970 by the device's clock. */
export interface Spending {
  total: number;
  /** In the period of the latest charge. */
  inPeriod: number;
  /** The latest time of any charge, so that setting the clock back renews nothing. */
  latest: number;
}

export interface Limit {
  /** The limit on the privacy loss over all collections: for life, unless it is renewed. */
  maxEpsilon: number;
  /** Renews the limit in each period of this length, by the device's clock. */
  renewalSeconds?: number;
}

export interface WaitingReport {
  body: Report & { window: number; ticket?: string };
  key: string;
  expires: number;
}

/** All that concerns one collection. */
export interface Slot {
  /** The last safe one, for use offline. */
  config?: SentConfig;
  /** The start and the end of the last window for which a report was made. */
  reported: [number, number];
  /** An epoch's permanent response, and how many reports were made from it. */
  kept?: { epoch: number; permanent: Report; reports: number };
  /** The oldest first. */
  waiting: WaitingReport[];
}

export interface State {
  spending: Spending;
  /** By the collection's route. */
  slots: Record<string, Slot>;
}

interface OldState {
  responses: Record<string, { epsilon: number }>;
  slots: Record<string, OldSlot>;
}

interface OldSlot {
  windowSeconds: number;
  window: number;
  unsent?: { report: Report; key: string; made: number };
}

export function parseState(stored: string | null): State {
  if (stored == null) return { spending: { total: 0, inPeriod: 0, latest: 0 }, slots: {} };
  const parsed = JSON.parse(stored);
  const state: State = parsed.responses ? upgrade(parsed) : parsed;
  const { total, inPeriod, latest } = state.spending;
  if (![total, inPeriod, latest].every(Number.isFinite)) throw new Error("The device's state is damaged.");
  return state;
}

/** From version 0.1.0. Its secret goes, since guesses at values could be tested against it. */
function upgrade(old: OldState): State {
  const total = Object.values(old.responses).reduce((sum, { epsilon }) => sum + epsilon, 0);
  const state: State = { spending: { total, inPeriod: total, latest: 0 }, slots: {} };
  for (const [route, { windowSeconds, window, unsent }] of Object.entries(old.slots)) {
    const start = window * windowSeconds;
    const waiting = unsent
      ? [{ body: { ...unsent.report, window: start }, key: unsent.key, expires: unsent.made + OLD_RETRY_SECONDS }]
      : [];
    state.slots[route] = { reported: [start, start + windowSeconds], waiting };
    state.spending.latest = Math.max(state.spending.latest, start);
  }
  return state;
}

export function againstLimit({ total, inPeriod, latest }: Spending, now: number, { renewalSeconds }: Limit): number {
  if (renewalSeconds == null) return total;
  return Math.floor(now / renewalSeconds) > Math.floor(latest / renewalSeconds) ? 0 : inPeriod;
}

/** False, with nothing changed, if that would pass the limit. */
export function charge(spending: Spending, epsilon: number, now: number, limit: Limit): boolean {
  const spent = againstLimit(spending, now, limit) + epsilon;
  if (epsilon !== 0 && !(spent <= limit.maxEpsilon + ROUNDING)) return false;
  spending.total += epsilon;
  spending.inPeriod = spent;
  spending.latest = Math.max(spending.latest, now);
  return true;
}
