import { api, route } from "../lib/api.js";
import { card, empty, h, heading, link } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { cancelButton, isActive, jobPanel, shortId, titleOf } from "../lib/jobs.js";
import { pagedTable } from "../lib/tables.js";

const TONES = { done: "good", failed: "danger", cancelled: "caution" };

/** Keeps itself up to date until the job ends. */
function status(job, signal) {
  if (!isActive(job)) return h(`span.badge.${TONES[job.status]}`, {}, job.status);
  const bar = h("progress", { value: job.progress || null, "aria-label": job.status });
  const element = h("div.player", {}, bar, cancelButton(job));
  async function follow() {
    do {
      await new Promise((resume) => setTimeout(resume, job.status === "running" ? 1000 : 3000));
      job = await api.get(route`/jobs/${job.id}`, { signal });
      if (job.progress) bar.value = job.progress;
    } while (isActive(job));
    element.replaceWith(status(job));
  }
  follow().catch((error) => element.replaceWith(error.message));
  return element;
}

export async function jobsPage({ signal }) {
  const list = await pagedTable("/jobs", "jobs", [
    ["Job", (job) => h("strong", {}, link(route`#/jobs/${job.id}`, titleOf(job)))],
    ["Id", (job) => h("code", {}, shortId(job))],
    ["Dataset", (job) => job.datasets.join(", ")],
    ["Started", (job) => time(job.created_at), "brief"],
    ["Status", (job) => status(job, signal)],
  ]);
  return [
    heading("Jobs", "Longer work goes on when you leave its page."),
    list
      ? card(null, list)
      : empty("You have no jobs yet.", [
          "Start one from the tabs of a ",
          link("#/datasets", "dataset"),
          ".",
        ]),
  ];
}

export async function jobPage({ name, signal }) {
  const [job, panel] = [await api.get(route`/jobs/${name}`), jobPanel({ signal })];
  panel.show(job);
  return [
    heading(
      "Job",
      job.datasets.map((dataset) => [link(route`#/datasets/${dataset}`, dataset), " "]),
    ),
    panel,
  ];
}
