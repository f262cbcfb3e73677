/** A collection's config, as a device reads it: whole and checked, or not at all. */

import { cellValues, checkedGrid } from "./cells.js";
import { check, isWhole } from "./checks.js";
import { fromConfig, type Parameters } from "./randomizers.js";

const YEAR_SECONDS = 366 * 86_400;

export interface SentConfig extends Parameters {
  window_seconds: number;
  epoch_seconds?: number;
  max_delay_seconds?: number;
  closed: boolean;
}

export type Config = ReturnType<typeof readConfig>;

export function readConfig(sent: SentConfig) {
  const { window_seconds: windowSeconds, closed } = sent;
  const { epoch_seconds: epochSeconds = windowSeconds, max_delay_seconds: maxDelaySeconds = 0 } = sent;
  const randomizer = fromConfig(sent);
  const grid = sent.grid == null ? null : checkedGrid(sent.grid);
  check(isWhole(windowSeconds, 1, YEAR_SECONDS), "window_seconds is out of range");
  const isAligned = isWhole(epochSeconds, windowSeconds, 100 * YEAR_SECONDS) && epochSeconds % windowSeconds === 0;
  check(isAligned, "epoch_seconds is not a whole number of windows");
  check(isWhole(maxDelaySeconds, 0, YEAR_SECONDS), "max_delay_seconds is out of range");
  check(typeof closed === "boolean", "closed is neither true nor false");
  if (grid && !["rappor", "staircase"].includes(sent.mechanism)) {
    const fits = randomizer.takes === "text" && JSON.stringify(sent.values) === JSON.stringify(cellValues(grid));
    check(fits, "its values are not its grid's cells");
  }
  return {
    randomizer,
    grid,
    windowSeconds,
    epochSeconds,
    maxDelaySeconds,
    closed,
    takes: grid ? ("a location" as const) : randomizer.takes,
    /** The same for two configs if a report that was made under one is good under the other. */
    identity: JSON.stringify([randomizer.identity, grid, windowSeconds, epochSeconds]),
  };
}
