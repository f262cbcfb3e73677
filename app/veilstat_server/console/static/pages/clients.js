import { api, route } from "../lib/api.js";
import { button, card, empty, fill, h, heading, row, secret, split, stack } from "../lib/dom.js";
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
  const columns = [
    [
      "Client",
      ({ name, revoked }) => [
        h("strong", {}, name),
        " ",
        revoked && h("span.badge.danger", {}, "revoked"),
      ],
    ],
    ["Role", ({ role }) => role],
    ["Since", ({ created_at }) => time(created_at), "brief"],
    ["Key", (client) => (client.name === me.name ? "In use here" : actions(client))],
  ];
  async function refresh() {
    fill(list, card(null, table(columns, (await api.get("/clients")).clients)));
  }
  await refresh();
  const fields = [
    text("name", "Name", { required: true, hint: "Lower-case letters, digits and _." }),
    select("role", "Role", ROLES),
  ];
  return [
    heading("Clients", "The people and programs that hold a key."),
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
    ["Dataset", ({ dataset }) => dataset],
    ["Detail", ({ detail }) => detail],
  ]);
  return [
    heading("Access log", "Uploads, changes and every reading of an exact result."),
    events ? card(null, events) : empty("Nothing has happened yet."),
  ];
}
