import { api, route } from "../lib/api.js";
import { edgeFields } from "../lib/box.js";
import {
  card,
  empty,
  fill,
  h,
  heading,
  hint,
  link,
  row,
  secret,
  split,
  stack,
} from "../lib/dom.js";
import { number } from "../lib/format.js";
import { form, lines, numeric, select, text, when } from "../lib/forms.js";
import { table } from "../lib/tables.js";
import { MECHANISMS } from "./collection.js";

const COLLECTIONS = [
  [
    "Collection",
    ({ name, closed }) => [
      h("strong", {}, link(route`#/collections/${name}`, name)),
      " ",
      closed && h("span.badge", {}, "closed"),
    ],
  ],
  ["Mechanism", ({ mechanism, grid }) => [MECHANISMS[mechanism], grid && ", of locations"]],
  ["ε a report", ({ epsilon }) => number(epsilon), "number"],
  ["Reports", ({ reports }) => number(reports), "number"],
];

function locationFields() {
  const box = edgeFields("grid.bbox");
  const side = (name, label) =>
    numeric(name, label, { value: 16, min: 1, step: 1, required: true });
  const [columns, rows] = [side("grid", "Cells across"), side("grid.rows", "Cells up")];
  const mechanism = select("mechanism", "Mechanism", [
    ["auto", "Whichever suits the grid"],
    ...["rr", "oue", "rappor", "staircase"].map((name) => [name, MECHANISMS[name]]),
  ]);
  return {
    fields: [
      box.fields,
      row(columns, rows),
      hint("Edges are in degrees. Aim for square cells. A finer grid needs more devices."),
      mechanism,
    ],
    read() {
      box.check();
      const grid = { bbox: box.read(), columns: columns.read(), rows: rows.read() };
      return { mechanism: mechanism.read(), grid };
    },
  };
}

function questionFields(ordinal) {
  const name = text("questions", `${ordinal} question`, { required: true });
  const values = lines("questions", `${ordinal} question's answers`, {
    required: true,
    hint: "One a line.",
  });
  return { fields: [name, values], read: () => ({ name: name.read(), values: values.read() }) };
}

function creationForm(onCreated) {
  const answers = select("answers", "Answers", [
    ["listed", "One of a known list"],
    ["text", "Any text (RAPPOR)"],
    ["set", "Several of a known list"],
    ["number", "A number"],
    ["pair", "Two questions"],
    ["location", "A location"],
  ]);
  const location = locationFields();
  const questions = ["First", "Second"].map(questionFields);
  const bounds = ["Lowest", "Highest"].map((end) => numeric("bounds", end, { required: true }));
  const designs = {
    listed: ({ values, other }) => ({ values, other }),
    text: () => ({ mechanism: "rappor" }),
    set: ({ values, other, most_items }) => ({ values, other, most_items }),
    number: () => ({ bounds: bounds.map((end) => end.read()) }),
    pair: () => ({ questions: questions.map((question) => question.read()) }),
    location: location.read,
  };
  const fields = [
    text("name", "Name", { required: true }),
    answers,
    when(
      answers,
      (chosen) => chosen === "listed" || chosen === "set",
      lines("values", "Values", {
        required: true,
        rows: 4,
        hint: "One a line. They cannot change later.",
      }),
      text("other", "Catch-all value", {
        hint: "The one that devices report for anything unlisted.",
      }),
    ),
    when(
      answers,
      (chosen) => chosen === "set",
      numeric("most_items", "Most items", {
        min: 1,
        step: 1,
        required: true,
        hint: "A larger set is cut at random. More items add noise.",
      }),
    ),
    when(
      answers,
      (chosen) => chosen === "number",
      row(bounds),
      hint("Devices clamp their numbers to these bounds. Tighter ones give less error."),
    ),
    when(
      answers,
      (chosen) => chosen === "pair",
      questions.map((question) => question.fields),
    ),
    when(answers, (chosen) => chosen === "location", location.fields),
    numeric("epsilon", "Epsilon (ε) of a report", { value: 1, required: true }),
  ];
  async function create({ name, epsilon, ...values }) {
    const design = designs[values.answers](values);
    await onCreated(await api.post("/collections", { name, epsilon, ...design }));
  }
  return form(fields, { Create: create });
}

export async function collectionsPage() {
  const [created, list] = [stack(), stack()];
  async function refresh() {
    const { collections } = await api.get("/collections");
    fill(
      list,
      collections.length
        ? card(null, table(COLLECTIONS, collections))
        : empty(
            "You have no collections yet.",
            "Create one, and put its report key into your app.",
          ),
    );
  }
  async function showKey({ name, report_key }) {
    fill(created, secret(`This is the report key of ${name}, for your app.`, report_key));
    created.scrollIntoView({ block: "nearest" });
    await refresh();
  }
  await refresh();
  return [
    heading(
      "Collections",
      "Each device randomises its own answer, so the service never sees a true one.",
    ),
    split(card("New collection", creationForm(showKey)), [created, list]),
  ];
}
