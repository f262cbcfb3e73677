// The lasting record of the files that were made from a dataset.

import { api, route, save } from "../lib/api.js";
import { button, card, h, hint } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { pagedTable } from "../lib/tables.js";

const download = ({ job }) =>
  button(
    "record.json",
    () => save(api.file(route`/file-records/${job}`), `record-${job}.json`),
    "download",
  );

const COLUMNS = [
  ["Made", (record) => [time(record.made_at), h("br"), `by ${record.made_by}`]],
  ["Version", (record) => record.version, "number"],
  ["Verdict", ({ verdict, tone }) => verdict && h(`p.note.${tone}`, {}, verdict)],
  ["Record", download],
];

/** Null if no file has been made. */
export async function recordsCard(dataset) {
  const records = await pagedTable(route`/file-records?dataset=${dataset}`, "records", COLUMNS);
  return (
    records &&
    card(
      "Files made",
      hint("A record has the recipe and each file's hash, and stays when the files have expired."),
      records,
    )
  );
}
