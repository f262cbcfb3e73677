import { exactNumber, route } from "../lib/api.js";
import { card, fill, h, hint, link, note, row, stack } from "../lib/dom.js";
import { count, datum } from "../lib/format.js";
import {
  checkbox,
  form,
  lines,
  numberFault,
  numeric,
  optional,
  refuse,
  select,
  when,
} from "../lib/forms.js";
import { guardEdits } from "../lib/leaving.js";
import { table } from "../lib/tables.js";
import { describeProposals, rulesOf } from "./columns.js";
import { hasProposals, proposalCard, proposalsIn } from "./proposal.js";

const isNumeric = ({ type }) => type === "integer" || type === "number";

/** What does not fit the type is sent as text, for the service to refuse in its own words. */
function typed(line, column) {
  if (isNumeric(column)) {
    const fault = numberFault(line);
    return fault ? refuse(`columns.${column.name}.values`, fault) : exactNumber(line);
  }
  return column.type === "boolean" && /^(true|false)$/i.test(line) ? /true/i.test(line) : line;
}

function columnEditor(column, rules, keepsProposals) {
  const { name } = column;
  const bound = (end, index) =>
    numeric(`columns.${name}.bounds`, `${end} ${name}`, {
      value: rules.bounds?.[index],
      placeholder: end,
      quiet: true,
    });
  const ends = isNumeric(column) ? ["Lowest", "Highest"].map(bound) : [];
  const declared = rules.values?.filter((value) => value !== null);
  const groups = lines(`columns.${name}.values`, `Groups of ${name}`, {
    value: declared?.map(datum).join("\n"),
    rows: 1,
    placeholder: "One a line",
    quiet: true,
  });
  const untouched = groups.control.value;
  const hadMissing = rules.values?.includes(null) ?? false;
  const missing = checkbox("Missing too", hadMissing, {
    "aria-label": `A group for missing ${name}`,
  });
  const hidden = checkbox("Hide", rules.hidden, { "aria-label": `Hide ${name}` });

  function values() {
    // Lines cannot spell every value, such as one that ends in a space.
    const isUntouched = groups.control.value === untouched;
    if (isUntouched && missing.read() === hadMissing) return rules.values;
    const listed = isUntouched ? declared : groups.read()?.map((line) => typed(line, column));
    if (!listed && missing.read())
      refuse(`columns.${name}.values`, "List the other groups too, or untick the box.");
    return missing.read() ? [...listed, null] : listed;
  }

  function read() {
    const bounds = ends.map((end) => end.read()).filter((end) => end !== undefined);
    if (bounds.length === 1) refuse(`columns.${name}.bounds`, "Give both bounds, or neither.");
    return {
      ...(keepsProposals() && proposalsIn(rules)),
      bounds: bounds.length ? bounds : undefined,
      values: values(),
      hidden: hidden.read(),
    };
  }
  return { column, rules, ends, groups, missing, hidden, read };
}

function misfits(saved) {
  const byColumn = (counts, what) =>
    Object.entries(counts).map(([name, rows]) => [rows, `${what} ${name}`]);
  return [
    [saved.rows_without_unit, "No privacy unit"],
    [saved.rows_without_weight, "No weight"],
    ...byColumn(saved.rows_outside_bounds, "Outside the bounds of"),
    ...byColumn(saved.rows_outside_values, "Outside the groups of"),
  ]
    .filter(([rows]) => rows)
    .map(([rows, what]) => note(`${what}: ${count(rows, "row")}.`, "caution"));
}

/** For a table that has no privacy unit and budget of its own. */
function describeStanding({ link: parent }) {
  if (!parent)
    return "This table is public: anybody with a budget on one of your datasets can read it exactly.";
  return [
    `This table is linked by ${parent.columns.join(", ")} to `,
    link(route`#/datasets/${parent.to}/policy`, parent.to),
    ", and shares its privacy unit and budget.",
  ];
}

export function policyTab(context) {
  const { name, names, dataset, policy, savePolicy } = context;
  const hasOwnUnit = !policy?.link && !policy?.public;
  const unit = select(
    "privacy_unit",
    "Privacy unit",
    [[undefined, "Choose…"], [null, "Each row is a different person"], ...names],
    {
      value: policy?.privacy_unit,
      required: true,
      hint: "The column that says whose row it is. All of a person's rows are protected together.",
    },
  );
  const cap = numeric("max_rows_per_unit", "Most rows that count for one person", {
    value: policy?.max_rows_per_unit,
    min: 1,
    hint: "If empty, all of a person's rows count.",
  });
  const weight = select(
    "weight",
    "Survey weights",
    optional(dataset.columns.filter(isNumeric).map((c) => c.name)),
    { value: policy?.weight ?? undefined, hint: "A column of weights needs bounds, below." },
  );
  const censoring = policy?.censor && checkbox("Keep the censored areas", true);
  const epsilon = numeric("budget.epsilon", "Total epsilon (ε)", {
    value: policy?.budget?.epsilon,
    required: true,
    hint: "What all clients together may ever spend. Smaller is more private.",
  });
  const delta = numeric("budget.delta", "Total delta (δ)", {
    value: policy?.budget?.delta ?? 1e-6,
    hint: "Needed for groups that you do not list. Keep it far below one over the number of people.",
  });
  const accounting = select(
    "budget.accounting",
    "Accounting",
    [
      ["basic", "Basic: costs add up"],
      ["zcdp", "zCDP: fits more small queries"],
    ],
    { value: policy?.budget?.accounting },
  );
  const proposals = hasProposals(policy) && checkbox("Keep what was proposed", true);
  const keepsProposals = () => proposals && proposals.read();
  const floor = numeric("min_response_seconds", "Least time for an analyst's answer, in seconds", {
    value: policy?.min_response_seconds,
    min: 0,
    hint: "Optional. Answers that are ready sooner all take this long, whatever the data.",
  });
  const editors = dataset.columns.map((column) =>
    columnEditor(column, rulesOf(policy, column.name), keepsProposals),
  );
  const outcome = h("div.stack", { role: "status" });
  const proposal = !policy?.public && proposalCard(context);

  async function save(values) {
    fill(outcome);
    const budget = { epsilon: epsilon.read(), delta: delta.read(), accounting: accounting.read() };
    const saved = await savePolicy({
      privacy_unit: values.privacy_unit,
      max_rows_per_unit: values.max_rows_per_unit,
      proposed_max_rows_per_unit: keepsProposals() ? policy.proposed_max_rows_per_unit : undefined,
      weight: values.weight,
      censor: censoring?.read() ? policy.censor : undefined,
      min_response_seconds: values.min_response_seconds,
      ...(hasOwnUnit ? { budget } : { link: policy.link, public: policy.public }),
      columns: Object.fromEntries(
        editors
          // A column that was added under a policy stays hidden unless it is named.
          .filter((editor) => editor.rules.hidden || Object.values(editor.read()).some(Boolean))
          .map((editor) => [editor.column.name, editor.read()]),
      ),
    });
    markSaved();
    if (proposal) proposal.reprice();
    const next = hasOwnUnit && link(route`#/datasets/${name}/budgets`, "Grant a budget");
    fill(outcome, note(["The policy is saved. ", next], "good"), misfits(saved));
    outcome.scrollIntoView({ block: "nearest" });
  }

  const columns = [
    [
      "Column",
      ({ column, rules }) => [
        h("strong", {}, column.name),
        hint([column.type, describeProposals(rules)].filter(Boolean).join("; ")),
      ],
    ],
    ["Bounds", ({ ends }) => row(ends)],
    ["Groups", ({ groups, missing }) => h("div.row.top", {}, groups, missing)],
    ["Analysts", ({ hidden }) => hidden],
  ];
  const protection = (...children) => card("Who is protected", children, censoring);
  const cards = [
    hasOwnUnit
      ? h(
          "div.halves",
          {},
          protection(
            unit,
            when(unit, (chosen) => typeof chosen === "string", cap),
            weight,
          ),
          card("How much may be learnt", epsilon, delta, accounting, floor),
        )
      : protection(h("p", {}, describeStanding(policy)), policy.link && cap, floor),
    card(
      "Columns",
      hint(
        "Optional, and it makes answers sharper. Analysts see all of this, so give what is public knowledge, not what you read off the data.",
      ),
      table(columns, editors),
      proposals,
    ),
  ];
  const element = form(cards, { "Save the policy": save });
  const markSaved = guardEdits(element);
  return stack(element, outcome, proposal);
}
