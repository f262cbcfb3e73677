import { api, route } from "../lib/api.js";
import {
  button,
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
import { time, words } from "../lib/format.js";
import { form, select, text } from "../lib/forms.js";
import { pagedTable, table } from "../lib/tables.js";

const ROLES = [
  ["analyst", "Analyst: gets noisy answers"],
  ["curator", "Curator: owns datasets"],
  ["auditor", "Auditor: reads ledgers"],
  ["admin", "Admin: does everything"],
];

export async function clientsPage({ me }) {
  const [issued, list] = [stack(), stack()];
  async function showKey(request) {
    const { name, key } = await request;
    fill(issued, secret(`This is the key of ${name}.`, key));
    await refresh();
  }
  function actions({ name, revoked }) {
    const path = route`/clients/${name}/key`;
    const sure = () => revoked || confirm(`The present key of ${name} will stop working at once.`);
    return row(
      button("New key", () => sure() && showKey(api.post(path))),
      !revoked && button("Revoke", () => sure() && api.delete(path).then(refresh), "danger"),
    );
  }
  function personActions({ name, revoked }) {
    const disable = () =>
      confirm(`The tokens of ${name} will stop working at once.`) &&
      api.delete(route`/clients/${name}/key`).then(refresh);
    return revoked
      ? button("Enable", () => api.post(route`/clients/${name}/enable`).then(refresh))
      : button("Disable", disable, "danger");
  }
  function roleForm({ name, role, assigned_role }) {
    const options = [
      [null, assigned_role ? "From groups" : `${role} (groups)`],
      ...[...ROLES.map(([value]) => value), "none"],
    ];
    const choice = select("role", `Role of ${name}`, options, { value: assigned_role, quiet: true });
    const save = (body) => api.put(route`/clients/${name}/role`, body).then(refresh);
    return form(choice, { "Set role": save });
  }
  const isMe = ({ name }) => name === me.name;
  const columns = [
    [
      "Client",
      ({ name, revoked, subject }) => [
        h("strong", {}, name),
        " ",
        revoked && h("span.badge.danger", {}, subject ? "disabled" : "revoked"),
        subject && hint(`Signs on as ${subject}`),
      ],
    ],
    ["Role", (client) => (client.subject && !isMe(client) ? roleForm(client) : client.role)],
    ["Since", ({ created_at }) => time(created_at), "brief"],
    [
      "Access",
      (client) =>
        isMe(client) ? "In use here" : (client.subject ? personActions : actions)(client),
    ],
  ];
  async function refresh() {
    const { clients, admits_newcomers } = await api.get("/clients");
    const isHeld = !admits_newcomers && clients.some(({ subject }) => subject);
    const admit = () => api.delete("/sign-on/hold").then(refresh);
    fill(
      list,
      isHeld &&
        card(
          "Newcomers start disabled",
          hint("Since the restore, a newcomer may be somebody who was disabled after the backup."),
          row(button("Admit newcomers", admit)),
        ),
      card(null, table(columns, clients)),
    );
  }
  await refresh();
  const fields = [
    text("name", "Name", { required: true, hint: "Lower-case letters, digits and _." }),
    select("role", "Role", ROLES),
  ];
  return [
    heading("Clients", "The people and programs that hold a key or sign on."),
    split(
      card("New client", form(fields, { Create: (body) => showKey(api.post("/clients", body)) })),
      [issued, list],
    ),
  ];
}

export async function accessLogPage() {
  const events = await pagedTable("/access-log", "events", [
    ["When", ({ at }) => time(at), "brief"],
    ["Who", ({ actor }) => actor],
    ["Action", ({ action }) => words(action)],
    ["Dataset", ({ dataset }) => dataset && link(route`#/datasets/${dataset}/budgets`, dataset)],
    ["Detail", ({ detail }) => detail],
  ]);
  return [
    heading("Access log", "Uploads, changes and every reading of an exact result."),
    events ? card(null, events) : empty("Nothing has happened yet."),
  ];
}
