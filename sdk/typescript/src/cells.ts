/** The grid of a collection of locations. Cells count from 0 in the south-west, row by row. */

export const MAX_CELLS = 4096;
export const OUTSIDE = "outside";

export interface Grid {
  /** West, south, east and north. With west > east it crosses the antimeridian. */
  bbox: number[];
  columns: number;
  rows: number;
}

export function widthOf({ bbox: [west, , east] }: Grid): number {
  return east - west + (east < west ? 360 : 0);
}

/** The cell's number, or OUTSIDE: staying silent there would give the place away. */
export function valueAt(grid: Grid, latitude: number, longitude: number): string {
  const { bbox, columns, rows } = grid;
  const [west, south, , north] = bbox;
  const eastOf = longitude - west - 360 * Math.floor((longitude - west) / 360);
  if (latitude < south || latitude > north || eastOf < 0 || eastOf > widthOf(grid)) return OUTSIDE;
  const column = Math.min(Math.floor((eastOf / widthOf(grid)) * columns), columns - 1);
  const row = Math.min(Math.floor(((latitude - south) / (north - south)) * rows), rows - 1);
  return String(row * columns + column);
}

/** All cells, the nearest first, and in their own order where equally near. */
export function byDistance({ columns, rows }: Grid, cell: number): number[] {
  const distance = (other: number) =>
    (Math.floor(other / columns) - Math.floor(cell / columns)) ** 2 +
    ((other % columns) - (cell % columns)) ** 2;
  const cells = Array.from({ length: columns * rows }, (_, other) => other);
  return cells.sort((a, b) => distance(a) - distance(b) || a - b);
}
