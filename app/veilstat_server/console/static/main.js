// Shows the page that the address names.

import { api } from "./lib/api.js";
import { announce, button, empty, fill, h, link, navigation, note, pageName } from "./lib/dom.js";
import { mayLeave } from "./lib/leaving.js";
import { session } from "./lib/session.js";
import { finishSignOn } from "./lib/sign-on.js";
import { accessLogPage, clientsPage } from "./pages/clients.js";
import { collectionPage } from "./pages/collection.js";
import { collectionsPage } from "./pages/collections.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { holdBanner } from "./pages/hold.js";
import { jobPage, jobsPage } from "./pages/jobs.js";
import { noRolePage, signInPage } from "./pages/sign-in.js";

const SECTIONS = [
  { id: "datasets", title: "Datasets", list: datasetsPage, item: datasetPage },
  {
    id: "collections",
    title: "Collections",
    list: collectionsPage,
    item: collectionPage,
    roles: ["admin", "curator"],
  },
  {
    id: "jobs",
    title: "Jobs",
    list: jobsPage,
    item: jobPage,
    roles: ["admin", "curator", "analyst"],
  },
  { id: "clients", title: "Clients", list: clientsPage, roles: ["admin"] },
  { id: "access-log", title: "Access log", list: accessLogPage, roles: ["admin", "auditor"] },
];
const LOOPBACK = ["127.0.0.1", "localhost", "[::1]"];

const main = document.querySelector("main");
let visit = new AbortController();

// The demo's links hold a key. Elsewhere, such a link could sign someone in as a stranger.
function takeKeyFromAddress() {
  if (!location.hash.startsWith("#key=")) return;
  if (LOOPBACK.includes(location.hostname)) session.key = location.hash.slice("#key=".length);
  history.replaceState(null, "", "#/datasets");
}

function showHeader(me, sections, current) {
  const signOut = () => {
    if (!mayLeave()) return;
    sessionStorage.clear();
    fill(document.querySelector("#notices"));
    history.replaceState(null, "", "#/datasets");
    show();
  };
  fill(document.querySelector("#sections"), navigation(sections, current, "#"));
  fill(
    document.querySelector("#identity"),
    me && [
      h("span", {}, me.name),
      me.name !== me.role && h("span.badge", {}, me.role),
      button("Sign out", signOut),
    ],
  );
}

async function page(signal, outcome) {
  const failure = await finishSignOn().catch((error) => note(error.message, "danger"));
  if (!session.key) {
    showHeader(null, []);
    return [failure, signInPage(show)];
  }
  const me = await api.get("/me");
  if (me.role === "none") {
    showHeader(me, []);
    return noRolePage(me, show);
  }
  const [, id, name, tab] = location.hash.split("/");
  const sections = SECTIONS.filter(({ roles }) => !roles || roles.includes(me.role));
  const section = sections.find((candidate) => candidate.id === (id || "datasets"));
  showHeader(me, sections, section);
  const render = name ? section?.item : section?.list;
  if (!render) return empty("There is no such page.", link("#/datasets", "See your datasets"));
  // Work that ends after its page was left must not redraw another.
  const reload = (change) =>
    signal.aborted
      ? announce(name ?? section.title, change?.outcome ?? note("The change is made.", "good"))
      : show(change);
  return Promise.all([holdBanner(me), render({ me, name, tab, signal, outcome, reload })]);
}

/** A page that reloads itself after a change can hand on that change's `outcome`. */
async function show({ outcome } = {}) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  takeKeyFromAddress();
  main.setAttribute("aria-busy", "true");
  const content = await page(signal, outcome).catch((error) => {
    if (error.status !== 401) return [note(error.message, "danger"), button("Try again", show)];
    const cause = session.renewal ? error.message : "That key is no longer valid.";
    session.key = null;
    showHeader(null, []);
    return [note(cause, "caution"), signInPage(show)];
  });
  if (signal.aborted) return;
  fill(main, content);
  main.removeAttribute("aria-busy");
  document.title = [pageName(), "Veilstat"].filter(Boolean).join(" · ");
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: !outcome });
}

addEventListener("hashchange", ({ oldURL }) => {
  if (!mayLeave()) return history.pushState(null, "", oldURL);
  scrollTo({ top: 0, behavior: "instant" });
  show();
});
show();
