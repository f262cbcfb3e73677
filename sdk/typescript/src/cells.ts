/** The grid of a collection of locations. Cells count from 0 in the south-west, row by row. */

import { check, isNumber, isWhole } from "./checks.js";

const MAX_CELLS = 4096;
export const OUTSIDE = "outside";

export interface Grid {
  /** West, south, east and north. With west > east it crosses the antimeridian. */
  bbox: number[];
  columns: number;
  rows: number;
}

export function checkedGrid({ bbox, columns, rows }: Grid): Grid {
  const sides = [columns, rows].every((side) => isWhole(side, 1, MAX_CELLS));
  check(sides && isWhole(columns * rows, 2, MAX_CELLS), "its grid is out of range");
  const isOnGlobe = (edge: number, at: number) => (at % 2 ? isNumber(edge, -90, 90) : isNumber(edge, -360, 360));
  check(Array.isArray(bbox) && bbox.length === 4 && bbox.every(isOnGlobe), "its box is not on the globe");
  check(widthOf(bbox) > 0 && bbox[3] > bbox[1], "its box is empty");
  return { bbox, columns, rows };
}

function widthOf([west, , east]: number[]): number {
  return east - west + (east < west ? 360 : 0);
}

export function cellValues({ columns, rows }: Grid): string[] {
  return [...Array.from({ length: columns * rows }, (_, cell) => String(cell)), OUTSIDE];
}

/** The cell's number, or OUTSIDE: staying silent there would give the place away. */
export function valueAt({ bbox, columns, rows }: Grid, latitude: number, longitude: number): string {
  const [west, south, , north] = bbox;
  const eastOf = longitude - west - 360 * Math.floor((longitude - west) / 360);
  const band = (offset: number, length: number, bands: number) =>
    Math.min(Math.floor((Math.min(Math.max(offset, 0), length) / length) * bands), bands - 1);
  const cell = String(band(latitude - south, north - south, rows) * columns + band(eastOf, widthOf(bbox), columns));
  const edges = [latitude >= south, latitude <= north, eastOf >= 0, eastOf <= widthOf(bbox)];
  return edges.includes(false) ? OUTSIDE : cell;
}

/**
 * The cell that is so many places down the list by distance, with ties in their own order.
 * It walks every offset, so the work is the same for every cell and rank.
 */
export function nearest({ columns, rows }: Grid, cell: number, rank: number): number {
  const within = (side: number) => Array.from({ length: 2 * side - 1 }, (_, at) => at + 1 - side);
  const offsets = within(rows).flatMap((up) => within(columns).map((across) => [up, across]));
  offsets.sort(([a, b], [c, d]) => a * a + b * b - c * c - d * d);
  let [found, passed] = [0, 0];
  for (const [up, across] of offsets) {
    const [y, x] = [Math.floor(cell / columns) + up, (cell % columns) + across];
    const isCell = +(y >= 0) & +(y < rows) & +(x >= 0) & +(x < columns);
    found += (isCell & +(passed === rank)) * (y * columns + x);
    passed += isCell;
  }
  return found;
}
