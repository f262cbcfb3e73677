import { api, route } from "../lib/api.js";
import { announce, card, fill, h, hint, more, notes, row } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { file, form, lines, numeric, refuse, select, text } from "../lib/forms.js";
import { table } from "../lib/tables.js";

const FOUND = [undefined, "As the file shows"];

const readingOptions = () => [
  text("sheet", "Sheet of a workbook"),
  text("encoding", "Encoding", { placeholder: "windows-1250" }),
  select("separator", "Separator", [
    FOUND,
    [",", "Comma"],
    [";", "Semicolon"],
    ["\t", "Tab"],
    ["|", "Bar"],
  ]),
  select("decimal", "Decimal mark", [FOUND, [".", "Point: 1.5"], [",", "Comma: 1,5"]]),
  select("date_order", "Dates", [
    FOUND,
    ["dmy", "Day, month, year"],
    ["mdy", "Month, day, year"],
    ["ymd", "Year, month, day"],
  ]),
  select("value_labels", "Labelled codes in SPSS or Stata", [
    FOUND,
    [true, "Read the labels"],
    [false, "Read the codes"],
  ]),
  row(
    numeric("skip_rows", "Rows above the header", { min: 0 }),
    numeric("skip_footer", "Rows below the table", { min: 0 }),
  ),
  lines("missing", "Codes that mean missing", {
    hint: "One a line: age=99 for one column, or N/K for all of them.",
  }),
  lines("types", "Types of columns", {
    hint: "One a line, such as age=number: integer, number, text, boolean, date or timestamp. A name alone is text.",
  }),
  lines("names", "Column names", { hint: "One a line, for a file with no header." }),
];

/** Parts `column=value` at its last sign, as the command line does. */
const parted = (line) =>
  line
    .match(/^(.+)=(.+)$/)
    ?.slice(1)
    .map((part) => part.trim());

const typesOf = (lines) => Object.fromEntries(lines.map((line) => parted(line) ?? [line, "text"]));

function codesOf(lines) {
  const pairs = lines.map(parted);
  if (!pairs.some(Boolean)) return lines;
  if (!pairs.every(Boolean)) refuse("missing", "Name the column on every line, or on none.");
  const codes = new Map();
  for (const [column, code] of pairs) codes.set(column, [...(codes.get(column) ?? []), code]);
  return Object.fromEntries(codes);
}

const nameFor = (filename) =>
  filename
    .replace(/\..*/, "")
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "_")
    .replace(/^[^a-z]+|_$/g, "")
    .slice(0, 63);

export function readingCard({ name, rows, columns, reading: { notes: remarks, ...facts } }, next) {
  const found = Object.entries(facts).filter(([, value]) => value !== null);
  return card(
    `How ${name} was read`,
    h("p", {}, `${count(rows, "row")} and ${count(columns.length, "column")}.`),
    hint(found.map(([fact, value]) => `${words(fact)} ${JSON.stringify(value)}`).join(" · ")),
    notes(remarks),
    table(
      [
        ["Column", (column) => column.name],
        ["Type", (column) => column.type],
      ],
      columns,
    ),
    next,
  );
}

export const tableChooser = () =>
  file("file", "File", {
    required: true,
    hint: "Drop or choose a CSV, Excel, Parquet, JSON Lines, SPSS, Stata, SAS or R file, or a zip of several.",
  });

/** Sends `chooser`'s file to `path`, with the `detail` field and the options for reading it. */
export function uploadForm(path, chooser, detail, onUploaded, further = []) {
  const progress = h("progress.upload", { hidden: true, "aria-label": "Upload" });
  const showShare = (share) =>
    share < 1 ? (progress.value = share) : progress.removeAttribute("value");
  const detailName = detail.dataset.field;

  async function upload({ file: chosen, [detailName]: value, reset_options, ...options }) {
    options.types &&= typesOf(options.types);
    options.missing &&= codesOf(options.missing);
    const body = new FormData();
    body.set(detailName, value);
    if (reset_options) body.set("reset_options", "true");
    body.set("options", JSON.stringify(options));
    body.set("file", chosen);
    progress.hidden = false;
    const reply = await api.upload(path, body, showShare).finally(() => (progress.hidden = true));
    element.reset();
    await onUploaded(reply);
  }
  const reading = more("How to read it", [...readingOptions(), ...further]);
  const element = form([chooser, detail, reading, progress], { Upload: upload });
  return element;
}

/** Says in `outcome` how each uploaded file was read. */
export function uploadCard(outcome, onUploaded) {
  const chooser = tableChooser();
  const naming = text("name", "Name", {
    required: true,
    pattern: "[a-z][a-z0-9_]*",
    hint: "Lower-case letters, digits and _, as it is used in SQL.",
  });
  let suggested = "";
  chooser.addEventListener("change", () => {
    if (naming.control.value === suggested)
      naming.control.value = suggested = nameFor(chooser.read()?.name ?? "");
  });

  async function showReading(reply) {
    const next = row(
      h("a.button.primary", { href: route`#/datasets/${reply.name}/policy` }, "Set its policy"),
      h("a.button", { href: route`#/datasets/${reply.name}/columns` }, "Check its columns"),
    );
    suggested = "";
    if (!outcome.isConnected) return announce("Datasets", readingCard(reply, next));
    fill(outcome, readingCard(reply, next));
    outcome.querySelector("a").focus();
    await onUploaded();
  }
  return card("Add a dataset", uploadForm("/datasets", chooser, naming, showReading));
}
