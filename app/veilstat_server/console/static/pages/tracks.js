import { api, route } from "../lib/api.js";
import { card, empty, more, row, split } from "../lib/dom.js";
import { file, form, numeric, select, text } from "../lib/forms.js";
import { linesOf, networkOf, shapesIn } from "../lib/geojson.js";
import { latestJobPanel } from "../lib/jobs.js";
import { payment } from "../lib/price.js";
import { columnsOfType, mapForm } from "./map-form.js";

const GENERATORS = [
  ["ngram", "N-grams, for sparse check-ins"],
  ["graph", "Graph walk, for dense GPS"],
];

export async function tracksTab(context) {
  const [map, times] = [mapForm(context), columnsOfType(context, "timestamp")];
  const hasUnit = context.policy.privacy_unit !== null || context.policy.link;
  if (!map || !times.length || !hasUnit)
    return empty(
      "Synthetic tracks need a latitude, a longitude and a timestamp.",
      "The policy must also name a privacy unit: the column that says whose each row is.",
    );
  const price = payment(context, "laplace");
  const panel = await latestJobPanel(
    context,
    ["tracks"],
    "Choose the coordinates and the map's edges to see how people move.",
  );
  map.showBackdrop();

  async function release({ generator, tracks, epsilon, anchors, ...values }) {
    const time = Object.fromEntries(
      ["column", "time_zone", "start", "end"].map((part) => [part, values[`time.${part}`]]),
    );
    const network =
      anchors && networkOf(await shapesIn(anchors, linesOf, "anchors", "point or line"));
    const body = { ...(await map.read()), ...network, time, generator, tracks, epsilon };
    panel.start(await api.post(route`/datasets/${context.name}/tracks`, body));
    price.refresh();
  }
  const fields = [
    map.place,
    row(
      select("time.column", "Time", times),
      text("time.time_zone", "Time zone", { value: "UTC" }),
    ),
    select("generator", "Generator", GENERATORS),
    more(
      "Period, number and roads",
      row(
        text("time.start", "From", { type: "date" }),
        text("time.end", "Until before", { type: "date" }),
      ),
      numeric("tracks", "Tracks to make", { min: 1, placeholder: "About as many as real trips" }),
      file("anchors", "Stations or roads", {
        accept: ".geojson,.json",
        hint: "GeoJSON points or lines that the tracks keep to. They must be public, and not made from this dataset.",
      }),
    ),
    map.areas,
    price,
  ];
  return split(
    card("Release synthetic tracks", form(fields, { "Pay and release": release })),
    panel,
  );
}
