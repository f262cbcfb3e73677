import { api, route } from "../lib/api.js";
import { budgetSummary, epsilonLeft, ownBalance } from "../lib/budget.js";
import { button, card, fill, h, hint, more, notes, row, stack } from "../lib/dom.js";
import { cost, number, time } from "../lib/format.js";
import { form, numeric, paragraph, select, valuesOf } from "../lib/forms.js";
import { pagedTable } from "../lib/tables.js";
import { answerCard } from "../results/answer.js";
import { describeRules, rulesOf } from "./columns.js";

const TYPING_PAUSE_MILLISECONDS = 350;

// Plain words that SQL would not read as a column's name.
const KEYWORDS =
  /^(all|and|as|by|case|default|desc|asc|end|false|from|group|in|is|limit|not|null|on|or|order|select|table|to|true|user|when|where)$/;
const identifier = (name) =>
  /^[a-z_][a-z0-9_]*$/.test(name) && !KEYWORDS.test(name)
    ? name
    : `"${name.replaceAll('"', '""')}"`;

function firstQuery(name, columns, policy) {
  const group = columns.find((column) => rulesOf(policy, column.name).values);
  if (!group) return `SELECT COUNT(*) FROM ${identifier(name)}`;
  return `SELECT ${identifier(group.name)}, COUNT(*)\nFROM ${identifier(name)}\nGROUP BY ${identifier(group.name)}`;
}

function describePlan(plan) {
  const errors = Object.entries(plan.widths).map(([result, width]) =>
    h(
      "span",
      {},
      h("code", {}, result),
      width === null ? " depends on the data" : ` ±${number(Number((width / 2).toPrecision(2)))}`,
    ),
  );
  const after = plan.affordable
    ? `, and leaves ε ${number(plan.remaining.epsilon)}.`
    : ", which is more than you have left.";
  return [
    h("p", {}, "Costs ", h("strong", {}, cost(plan.cost)), after, " A repeat is free."),
    h("p.row", {}, "Expected error, at 95%:", errors),
    plan.notes.length > 0 && more("What this assumes", notes(plan.notes)),
  ];
}

/** Prices the form's query whenever typing pauses. */
function keepPriced(element, preview, signal) {
  let [timer, latest] = [null, null];
  async function price() {
    clearTimeout(timer);
    preview.ariaBusy = "true";
    const asked = (latest = api.post("/queries/plan", valuesOf(element)));
    const content = await asked.then(describePlan, (error) => hint(error.message));
    if (asked !== latest) return;
    fill(preview, content);
    preview.ariaBusy = null;
  }
  element.addEventListener("input", () => {
    clearTimeout(timer);
    [latest, preview.ariaBusy] = [null, "true"];
    timer = setTimeout(price, TYPING_PAUSE_MILLISECONDS);
  });
  signal.addEventListener("abort", () => clearTimeout(timer));
  return price;
}

function columnList(columns, policy, editor) {
  function insert({ name }) {
    editor.setRangeText(identifier(name), editor.selectionStart, editor.selectionEnd, "end");
    editor.dispatchEvent(new Event("input", { bubbles: true }));
    editor.focus();
  }
  const item = (column) =>
    h(
      "li",
      {},
      button(column.name, () => insert(column), "text"),
      hint(describeRules(rulesOf(policy, column.name)) || column.type),
    );
  return h("ul.columns", {}, columns.map(item));
}

export async function queryTab(context) {
  const { name, dataset, policy, signal } = context;
  const columns = dataset.columns.filter((column) => !rulesOf(policy, column.name).hidden);
  const [budget, outcome, history, preview] = [
    stack(),
    stack(),
    stack(),
    h("div.preview", { role: "status" }),
  ];
  const [balance, past] = await Promise.all([
    ownBalance(context),
    api.get(route`/datasets/${name}/queries?limit=1`),
  ]);
  const last = past.queries.find((query) => query.has_answer && !query.summary.startsWith("{"));

  const sql = paragraph("sql", "SQL", {
    value: last?.summary ?? firstQuery(name, columns, policy),
    required: true,
    class: "sql",
  });
  const fields = [
    sql,
    row(
      numeric("epsilon", "Epsilon (ε) to pay", {
        value: last?.epsilon || Math.min(0.1, epsilonLeft(balance) || 0.1),
        required: true,
      }),
      select("mechanism", "Noise", [
        ["laplace", "Laplace"],
        ["gaussian", "Gaussian"],
      ]),
    ),
    preview,
  ];
  const element = form(fields, { "Pay and run": run, "Rehearse for free": rehearse });
  const price = keepPriced(element, preview, signal);

  function showAnswer(answer, query) {
    fill(outcome, answerCard(answer, query));
    outcome.scrollIntoView({ block: "nearest" });
  }

  async function rehearse(body) {
    showAnswer(await api.post("/queries/rehearsal", body), body.sql);
  }

  async function run(body) {
    try {
      showAnswer(await api.post("/queries", body), body.sql);
    } finally {
      fill(budget, budgetSummary(await ownBalance(context)));
      await Promise.all([showHistory(), price()]);
    }
  }

  async function showHistory() {
    const reopen = async ({ id, summary }) =>
      showAnswer(await api.get(route`/queries/${id}`), summary);
    const earlier = await pagedTable(route`/datasets/${name}/queries`, "queries", [
      ["When", ({ at }) => time(at), "brief"],
      ["Query", ({ summary }) => h("code", {}, summary)],
      ["Cost", cost, "number"],
      ["Answer", (query) => (query.has_answer ? button("Show", () => reopen(query)) : "No answer")],
    ]);
    fill(history, earlier && card("Earlier answers", earlier));
  }

  fill(budget, budgetSummary(balance));
  const lastAnswer =
    last &&
    api
      .get(route`/queries/${last.id}`)
      .then((answer) => fill(outcome, answerCard(answer, last.summary)));
  await Promise.all([showHistory(), price(), lastAnswer]);
  return h(
    "div.split.reversed",
    {},
    stack(card(null, element), outcome, history),
    stack(card("Budget", budget), card("Columns", columnList(columns, policy, sql.control))),
  );
}
