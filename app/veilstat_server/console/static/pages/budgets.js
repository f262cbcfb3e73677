import { api, route } from "../lib/api.js";
import { budgetSummary, epsilonLeft, gauge } from "../lib/budget.js";
import { button, card, empty, fill, h, hint, more, row, split } from "../lib/dom.js";
import { cost, number, time } from "../lib/format.js";
import { form, numeric, refuse, text } from "../lib/forms.js";
import { titleOf } from "../lib/jobs.js";
import { pagedTable, table } from "../lib/tables.js";

const LEDGER = [
  ["When", ({ at }) => time(at), "brief"],
  ["Who", ({ client }) => client],
  [
    "What",
    ({ kind, summary }) =>
      kind === "query"
        ? h("code", {}, summary)
        : [h("span.badge", {}, titleOf({ kind })), " ", summary],
  ],
  ["Cost", (entry) => entry.kind !== "budget" && cost(entry), "number"],
];

function grantCard(name, budgets, reload) {
  const epsilon = numeric("epsilon", "Epsilon (ε)", { required: true });
  const meaning = hint();
  epsilon.addEventListener("change", async () => {
    const explanation = await api
      .get(route`/budgets/explanation?epsilon=${epsilon.read()}`)
      .catch(() => null);
    fill(meaning, explanation?.text);
  });
  const client = text("client", "Client's name", { required: true });
  const delta = numeric("delta", "Delta (δ)", { placeholder: "0" });
  async function grant(values) {
    const shown = budgets.find((budget) => budget.client === values.client);
    const path = route`/datasets/${name}/budgets/${values.client}`;
    const { value: current, save } = await api.edit(path, 404);
    if (current?.epsilon !== shown?.epsilon || current?.delta !== shown?.delta)
      refuse("client", "This budget has changed since the page was loaded. Load it again.");
    const limit = { epsilon: values.epsilon, delta: values.delta ?? current?.delta };
    await save(limit).catch((error) => {
      throw error.status === 404 ? Object.assign(error, { field: "client" }) : error;
    });
    await reload();
  }
  client.addEventListener("input", () => {
    delta.control.placeholder = budgets.find((one) => one.client === client.read())?.delta ?? 0;
  });
  const fields = [
    client,
    row(epsilon, delta),
    hint(
      "The limits include past spending. An empty delta stays as it is. With a delta of 0, the client gets only the groups that the policy lists.",
    ),
    meaning,
  ];
  return card("Grant a budget", form(fields, { Grant: grant }));
}

export async function budgetsTab({ name, isOwner, reload }) {
  const { total, budgets } = await api.get(route`/datasets/${name}/budgets`);
  const [explanation, ledger] = await Promise.all([
    api.get(route`/budgets/explanation?epsilon=${total.epsilon}&delta=${total.delta}`),
    pagedTable(route`/datasets/${name}/ledger`, "entries", LEDGER),
  ]);
  const withdraw = ({ client }) =>
    button("Withdraw", () => api.delete(route`/datasets/${name}/budgets/${client}`).then(reload));
  const columns = [
    ["Client", ({ client }) => h("strong", {}, client)],
    ["Limit", cost, "number"],
    ["ε left", (balance) => number(epsilonLeft(balance)), "number"],
    ["Share left", gauge],
    ...(isOwner ? [["Access", withdraw]] : []),
  ];
  return split(
    [
      card("Total", budgetSummary(total), more("What the total means", hint(explanation.text))),
      isOwner && grantCard(name, budgets, reload),
    ],
    [
      budgets.length
        ? card("Clients", table(columns, budgets))
        : empty(
            "Nobody has a budget yet.",
            isOwner && "Grant one to let an analyst ask questions.",
          ),
      ledger && card("Ledger", ledger),
    ],
  );
}
