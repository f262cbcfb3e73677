/** Checks of the fields of a collection's config, which a device does not trust. */

export function check(holds: boolean, fault: string): void {
  if (!holds) throw new RangeError(`The collection's config is not safe to use: ${fault}.`);
}

export function isNumber(number: unknown, least: number, most: number): boolean {
  return typeof number === "number" && number >= least && number <= most;
}

export function isWhole(number: unknown, least: number, most: number): boolean {
  return Number.isInteger(number) && isNumber(number, least, most);
}
