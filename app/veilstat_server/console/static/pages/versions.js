// A dataset's versions: adding one, deleting old ones, and erasing people from all of them.

import { api, route } from "../lib/api.js";
import { button, card, h, handedOn, hint, note, split } from "../lib/dom.js";
import { count, number, time } from "../lib/format.js";
import { form, lines, refuse, select } from "../lib/forms.js";
import { table } from "../lib/tables.js";
import { readingCard, tableChooser, uploadForm } from "./upload.js";

const MODES = [
  ["append", "Are added to the present ones"],
  ["replace", "Replace the present ones"],
];

function erasureNote(reply) {
  const { column, rows_erased, versions, jobs_deleted, unmatched } = reply;
  if (!versions.length)
    return note(`No row of any version has such a ${column}. Nothing was erased.`, "caution");
  const jobs = jobs_deleted ? ` ${count(jobs_deleted, "job")} with exact results went too.` : "";
  const linked = Object.entries(reply.linked_rows_erased ?? {})
    .map(([table, rows]) => ` ${count(rows, "row")} of ${table} went too.`)
    .join("");
  const erased = `Erased from ${count(versions.length, "version")}, with ${count(rows_erased, "row")} of the latest.${linked}${jobs}`;
  if (!unmatched.length) return note(erased, "good");
  const missed = `${count(unmatched.length, "id")} matched nobody: ${unmatched.join(", ")}.`;
  return note(`${missed} Check the spelling. The others are gone. ${erased}`, "caution");
}

function erasureForm({ name, names, policy }, onErased) {
  const fields = [
    select("column", "Column of ids", [[undefined, "Choose…"], ...names], {
      value: policy?.privacy_unit ?? undefined,
      required: true,
    }),
    lines("units", "Ids to erase", { required: true, hint: "One a line." }),
    hint("Their rows leave every version, and exact results are deleted. Noisy results stay."),
  ];
  async function erase(body) {
    if (!body.units) refuse("units", "Give at least one id.");
    const whose = `${count(body.units.length, "id")} in ${body.column}`;
    if (!confirm(`Erase every row with ${whose}? This cannot be undone.`)) return;
    await onErased(await api.post(route`/datasets/${name}/erasures`, body));
  }
  return form(fields, { Erase: erase });
}

export async function versionsTab(context) {
  const path = route`/datasets/${context.name}/versions`;
  const { versions } = await api.get(path);
  const latest = Math.max(...versions.map(({ version }) => version));
  // The heading and the columns change too, so the whole page is made again.
  const showAfterReload = (outcome) => context.reload({ outcome });

  async function remove({ version }) {
    if (!confirm(`Delete version ${version} and its exact results? This cannot be undone.`)) return;
    await api.delete(`${path}/${version}`);
    await context.reload();
  }
  const columns = [
    ["Version", ({ version }) => h("strong", {}, version)],
    ["Added", ({ created_at }) => time(created_at), "brief"],
    ["Rows", ({ rows }) => rows !== null && number(rows), "number"],
    [
      "Status",
      (one) =>
        one.version === latest
          ? h("span.badge.good", {}, "latest")
          : button("Delete", () => remove(one), "danger"),
    ],
  ];
  const mode = select("mode", "Its rows", MODES);
  const earlier = select("reset_options", "Earlier options", [
    [false, "Keep them"],
    [true, "Drop them"],
  ]);
  const showReading = (reply) => showAfterReload(readingCard(reply));
  return split(
    [
      card(
        "Add a version",
        uploadForm(path, tableChooser(), mode, showReading, [earlier]),
      ),
      card(
        "Erase people",
        erasureForm(context, (reply) => showAfterReload(erasureNote(reply))),
      ),
    ],
    [
      handedOn(context.outcome),
      card(
        "Versions",
        hint("Queries and jobs read the latest. All versions share one budget."),
        table(
          columns,
          versions.toSorted((a, b) => b.version - a.version),
        ),
      ),
    ],
  );
}
