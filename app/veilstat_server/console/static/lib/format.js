// Numbers and times as people read them.

const format = (options) => new Intl.NumberFormat("en", options).format;
const significant = format({ maximumSignificantDigits: 4 });
const whole = format({ maximumFractionDigits: 0 });

export const percent = format({ style: "percent", maximumSignificantDigits: 3 });
export const compact = format({ notation: "compact", maximumSignificantDigits: 3 });

export function number(value) {
  if (value !== 0 && Math.abs(value) < 1e-4) return Number(value.toPrecision(3)).toExponential();
  return Math.abs(value) >= 1000 ? whole(value) : significant(value);
}

export const HIDDEN = "hidden by noise";

/** Keeps two digits of the interval's width, since further ones are noise. Any may be null. */
export function noisy(value, [low, high]) {
  const known = [low, value, high].filter((figure) => figure !== null);
  const width = Math.max(...known) - Math.min(...known) || Math.abs(known[0]) / 100;
  const isWhole = value === null ? known.every(Number.isInteger) : Number.isInteger(value);
  const digits = isWhole ? 0 : Math.min(20, Math.max(0, 1 - Math.floor(Math.log10(width))));
  return format({ minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** An interval in words. A null end is open. */
export function range([low, high], write) {
  if (low === null) return high === null ? "could be anything" : `${write(high)} or less`;
  return high === null ? `${write(low)} or more` : `${write(low)} to ${write(high)}`;
}

/** A value from a table, exactly as it is. */
export const datum = (value) => (value === null ? "(missing)" : (value.rawJSON ?? String(value)));
export const count = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const time = (text) =>
  new Date(text).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Under zCDP a charge has a rho, which is what the ledger adds up. */
export function cost({ epsilon, delta, rho }) {
  if (rho) return `ρ\u00a0${number(rho)}`;
  return `ε ${number(epsilon)}${delta ? `, δ\u00a0${number(delta)}` : ""}`;
}
