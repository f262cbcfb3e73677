import { api, route } from "../lib/api.js";
import { budgetSummary, epsilonLeft, gauge } from "../lib/budget.js";
import { button, card, empty, fill, h, hint, more, row, split } from "../lib/dom.js";
import { cost, number, time } from "../lib/format.js";
import { form, numeric, text } from "../lib/forms.js";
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

function grantCard(name, reload) {
  const epsilon = numeric("epsilon", "Epsilon (ε)", { required: true });
  const meaning = hint();
  epsilon.addEventListener("change", async () => {
    const explanation = await api
      .get(route`/budgets/explanation?epsilon=${epsilon.read()}`)
      .catch(() => null);
    fill(meaning, explanation?.text);
  });
  async function grant({ client, ...limit }) {
    await api.put(route`/datasets/${name}/budgets/${client}`, limit).catch((error) => {
      throw error.status === 404 ? Object.assign(error, { field: "client" }) : error;
    });
    await reload();
  }
  const fields = [
    text("client", "Client's name", { required: true }),
    row(epsilon, numeric("delta", "Delta (δ)", { placeholder: "0" })),
    hint(
      "The limits include past spending. Without a delta, the client gets only the groups that the policy lists.",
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
      isOwner && grantCard(name, reload),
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
