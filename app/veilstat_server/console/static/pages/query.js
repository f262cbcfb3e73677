import { api, route } from "../lib/api.js";
import { budgetSummary, epsilonLeft, ownBalance } from "../lib/budget.js";
import { button, card, fill, h, hint, more, note, notes, row, stack } from "../lib/dom.js";
import { cost, number, time } from "../lib/format.js";
import { form, numeric, paragraph, select, valuesOf } from "../lib/forms.js";
import { describeQuote, pricePanel } from "../lib/price.js";
import { session } from "../lib/session.js";
import { pagedTable } from "../lib/tables.js";
import { answerCard } from "../results/answer.js";
import { describeRules, rulesOf } from "./columns.js";

// The service keeps this many characters of a query's text.
const LONGEST_SUMMARY = 2000;
const isCut = ({ summary }) => [...summary].length >= LONGEST_SUMMARY;
const textOf = (query) => query.summary + (isCut(query) ? " …" : "");

const MECHANISMS = [
  ["laplace", "Laplace"],
  ["gaussian", "Gaussian"],
];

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

function describePlan(plan, name) {
  const errors = Object.entries(plan.widths).map(([result, width]) =>
    h(
      "span",
      {},
      h("code", {}, result),
      width === null ? " depends on the data" : ` ±${number(Number((width / 2).toPrecision(2)))}`,
    ),
  );
  const readsOthers = plan.datasets.length > 0 && !plan.datasets.includes(name);
  return [
    readsOthers &&
      note(`This reads ${plan.datasets.join(", ")}, not ${name}, and is charged there.`, "caution"),
    plan.stored
      ? h("p", {}, h("strong", {}, "Free"), ": you have paid for this answer.")
      : describeQuote(plan),
    h("p.row", {}, "Expected error, at 95%:", errors),
    plan.notes.length > 0 && more("What this assumes", notes(plan.notes)),
  ];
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
  const { me, name, dataset, policy, signal } = context;
  const columns = dataset.columns.filter((column) => !rulesOf(policy, column.name).hidden);
  const [budget, outcome, history] = [stack(), stack(), stack()];
  const [balance, past] = await Promise.all([
    ownBalance(context),
    api.get(route`/datasets/${name}/queries?limit=1`),
  ]);
  const last = past.queries.find((query) => query.has_answer && !query.summary.startsWith("{"));
  const draftName = `query ${me.name} ${name}`;
  const draft = session.recall(draftName);
  const price = pricePanel(
    async () => describePlan(await api.post("/queries/plan", valuesOf(element)), name),
    signal,
  );

  const sql = paragraph("sql", "SQL", {
    value: draft?.sql ?? (last && !isCut(last) ? last.summary : firstQuery(name, columns, policy)),
    required: true,
    class: "sql",
  });
  const epsilon = numeric("epsilon", "Epsilon (ε) to pay", {
    value: draft?.epsilon ?? (last?.epsilon || Math.min(0.1, epsilonLeft(balance) || 0.1)),
    required: true,
  });
  const noise = select("mechanism", "Noise", MECHANISMS, { value: draft?.mechanism });
  const fields = [sql, row(epsilon, noise), price];
  const element = form(fields, { "Pay and run": run, "Rehearse for free": rehearse });
  element.addEventListener("input", () => {
    const written = { sql: sql.read(), epsilon: epsilon.control.value, mechanism: noise.read() };
    session.keep(draftName, written);
    price.refreshSoon();
  });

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
      await Promise.all([showHistory(), price.refresh()]);
    }
  }

  async function showHistory() {
    const reopen = async (query) =>
      showAnswer(await api.get(route`/queries/${query.id}`), textOf(query));
    const earlier = await pagedTable(route`/datasets/${name}/queries`, "queries", [
      ["When", ({ at }) => time(at), "brief"],
      ["Query", (query) => h("code", {}, textOf(query))],
      [balance.rho ? "Cost on its own" : "Cost", cost, "number"],
      ["Answer", (query) => (query.has_answer ? button("Show", () => reopen(query)) : "No answer")],
    ]);
    fill(history, earlier && card("Earlier answers", earlier));
  }

  fill(budget, budgetSummary(balance));
  const lastAnswer =
    last &&
    api
      .get(route`/queries/${last.id}`)
      .then((answer) => fill(outcome, answerCard(answer, textOf(last))));
  await Promise.all([showHistory(), price.refresh(), lastAnswer]);
  return h(
    "div.split.reversed",
    {},
    stack(card(null, element), outcome, history),
    stack(card("Budget", budget), card("Columns", columnList(columns, policy, sql.control))),
  );
}
