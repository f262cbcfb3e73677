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

/** Keeps two digits of the interval's width, since further ones are noise. */
export function noisy(value, [low, high]) {
  const wanted = 1 - Math.floor(Math.log10(high - low || 1e-4));
  const digits = Number.isInteger(value) ? 0 : Math.min(20, Math.max(0, wanted));
  return format({ minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/** A value from a table, exactly as it is. */
export const datum = (value) => (value === null ? "(missing)" : (value.rawJSON ?? String(value)));
export const count = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const time = (text) =>
  new Date(text).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const cost = ({ epsilon, delta }) =>
  `ε ${number(epsilon)}${delta ? `, δ\u00a0${number(delta)}` : ""}`;
