// What the console takes from GeoJSON: polygons to censor, and the anchors and edges of a network.

import { refuse } from "./forms.js";

function geometriesOf(object) {
  if (!object) return [];
  if (object.coordinates) return [object];
  return (object.features ?? object.geometries ?? [object.geometry]).flatMap(geometriesOf);
}

/** The coordinates of each polygon. */
export const polygonsOf = (area) =>
  geometriesOf(area).flatMap(
    ({ type, coordinates }) => ({ Polygon: [coordinates], MultiPolygon: coordinates })[type] ?? [],
  );

export const areaOf = (polygons) =>
  polygons.length
    ? {
        type: "GeometryCollection",
        geometries: polygons.map((coordinates) => ({ type: "Polygon", coordinates })),
      }
    : undefined;

/** The vertices of each line. A point is a line of one vertex. */
export const linesOf = (network) =>
  geometriesOf(network).flatMap(({ type, coordinates }) => {
    if (type === "Point") return [[coordinates]];
    if (type === "MultiPoint") return coordinates.map((point) => [point]);
    return { LineString: [coordinates], MultiLineString: coordinates }[type] ?? [];
  });

/** Every vertex is an anchor, and lines meet where they share one. */
export function networkOf(lines) {
  const [anchors, numbers] = [[], new Map()];
  function numberOf([longitude, latitude]) {
    const place = `${longitude} ${latitude}`;
    if (!numbers.has(place)) numbers.set(place, anchors.push({ longitude, latitude }) - 1);
    return numbers.get(place);
  }
  const edges = lines
    .map((line) => line.map(numberOf))
    .flatMap((stops) => stops.slice(1).map((stop, i) => [stops[i], stop]));
  return { anchors, edges: edges.length ? edges : undefined };
}

/** What `pick` finds in a chosen file. If that is nothing, the field is refused. */
export async function shapesIn(file, pick, field, wanted) {
  const found = await new Response(file)
    .json()
    .then(pick)
    .catch(() => []);
  return found.length ? found : refuse(field, `That file holds no GeoJSON ${wanted}.`);
}
