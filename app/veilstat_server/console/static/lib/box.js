// A map's edges, as `[west, south, east, north]`. With west > east it crosses the antimeridian.

import { Problem } from "./api.js";
import { row } from "./dom.js";
import { numeric } from "./forms.js";

export function edgeFields(name) {
  const edges = ["West", "South", "East", "North"].map((edge) =>
    numeric(name, edge, { required: true }),
  );
  const [west, south, east, north] = edges;
  return {
    edges,
    fields: [row(south, north), row(west, east)],
    read: () => edges.map((edge) => edge.read()),
    /** Swapped edges are a valid box too: nearly the whole way round the globe. */
    check() {
      const width = east.read() - west.read() + 360;
      const question = `West is east of East, so the map would go ${Math.round(width)}° round the globe. Go on?`;
      if (width > 180 && width < 360 && !confirm(question))
        throw new Problem({ detail: "Swap West and East.", target: west });
    },
  };
}

/** Between degrees and a square of `size` with north up. Null if the edges enclose nothing. */
export function projection([west, south, east, north], size) {
  const [width, height] = [east - west + (east < west ? 360 : 0), north - south];
  if (!(width > 0 && height > 0)) return null;
  const eastOf = (longitude) => longitude - west + (longitude < west + width / 2 - 180 ? 360 : 0);
  return {
    aspectRatio: (Math.cos(((south + north) * Math.PI) / 360) * width) / height,
    project: ([longitude, latitude]) => [
      (size * eastOf(longitude)) / width,
      (size * (north - latitude)) / height,
    ],
    degreesAt: ([x, y]) => [west + (x / size) * width, north - (y / size) * height],
  };
}
