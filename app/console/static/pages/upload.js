import { api, route } from "../lib/api.js";
import { card, fill, h, hint, more, notes, row } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { file, form, lines, numeric, select, text } from "../lib/forms.js";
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
  row(
    numeric("skip_rows", "Rows above the header", { min: 0 }),
    numeric("skip_footer", "Rows below the table", { min: 0 }),
  ),
  lines("missing", "Codes that mean missing", { hint: "One a line, such as -99." }),
  lines("types", "Columns to keep as text", { hint: "One name a line." }),
  lines("names", "Column names", { hint: "One a line, for a file with no header." }),
];

const nameFor = (filename) =>
  filename
    .replace(/\..*/, "")
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "_")
    .replace(/^[^a-z]+|_$/g, "")
    .slice(0, 63);

function readingCard({ name, rows, columns, reading: { notes: remarks, ...facts } }) {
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
    row(
      h("a.button.primary", { href: route`#/datasets/${name}/policy` }, "Set its policy"),
      h("a.button", { href: route`#/datasets/${name}/columns` }, "Check its columns"),
    ),
  );
}

/** Says in `outcome` how each uploaded file was read. */
export function uploadCard(outcome, onUploaded) {
  const chooser = file("file", "File", {
    required: true,
    hint: "Drop or choose a CSV, Excel, Parquet, JSON Lines, SPSS or Stata file.",
  });
  const naming = text("name", "Name", {
    required: true,
    pattern: "[a-z][a-z0-9_]*",
    hint: "Lower-case letters, digits and _, as it is used in SQL.",
  });
  const progress = h("progress", { hidden: true, "aria-label": "Upload" });
  let suggested = "";
  chooser.addEventListener("change", () => {
    if (naming.control.value === suggested)
      naming.control.value = suggested = nameFor(chooser.read()?.name ?? "");
  });

  async function upload({ file: chosen, name, types, ...options }) {
    const body = new FormData();
    body.set("name", name);
    body.set(
      "options",
      JSON.stringify({
        ...options,
        types: types && Object.fromEntries(types.map((column) => [column, "text"])),
      }),
    );
    body.set("file", chosen);
    progress.hidden = false;
    try {
      const showShare = (share) =>
        share < 1 ? (progress.value = share) : progress.removeAttribute("value");
      fill(outcome, readingCard(await api.upload("/datasets", body, showShare)));
    } finally {
      progress.hidden = true;
    }
    element.reset();
    suggested = "";
    await onUploaded();
    outcome.querySelector("a").focus();
  }
  const element = form([chooser, naming, more("How to read it", readingOptions()), progress], {
    Upload: upload,
  });
  return card("Add a dataset", element);
}
