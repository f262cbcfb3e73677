// Follows a job to its end, and shows its result.

import { RESULTS } from "../results/index.js";
import { api, jobFile, route, save } from "./api.js";
import { asJson, button, card, empty, fill, h, hint, link, note, row, stack } from "./dom.js";
import { time, words } from "./format.js";

export const titleOf = (job) => RESULTS[job.kind]?.title ?? words(job.kind);
export const isActive = (job) => job.status === "queued" || job.status === "running";

export const shortId = (job) => job.id.slice(0, 8);

export function cancelButton(job) {
  const isSure = () => !job.paid || confirm("Its charge stands, and you get no result. Cancel it?");
  return button("Cancel", () => isSure() && api.post(route`/jobs/${job.id}/cancel`));
}

/** Says which run a result is of. */
const origin = (job) =>
  hint(
    link(route`#/jobs/${job.id}`, `Job ${shortId(job)}`),
    [
      job.datasets.join(", "),
      job.result.version && `version ${job.result.version}`,
      time(job.created_at),
    ].map((fact) => fact && ` · ${fact}`),
  );

const showAsJson = ({ result }) => asJson(result);

async function openReport(job) {
  const report = await (await jobFile(job, "report.html")).text();
  const frame = h("iframe", {
    src: "console/report-frame.html",
    sandbox: "allow-scripts",
    title: "Report",
  });
  frame.addEventListener("load", () => frame.contentWindow.postMessage(report, "*"), {
    once: true,
  });
  const showing = new AbortController();
  const whileShown = { signal: showing.signal };
  function close() {
    showing.abort();
    dialog.close();
    dialog.remove();
  }
  const dialog = h("dialog", { onclose: close }, button("Close", close), frame);
  addEventListener("hashchange", close, whileShown);
  addEventListener("message", ({ source }) => source === frame.contentWindow && close(), whileShown);
  document.body.append(dialog);
  dialog.showModal();
}

function files(job) {
  const names = job.files.filter((name) => !/^frame_\d+\.png$/.test(name));
  const savedAs = (name) => [...job.datasets, shortId(job), name].join("-");
  return row(
    names.includes("report.html") && button("Open the report", () => openReport(job), "primary"),
    names.map((name) => button(name, () => save(jobFile(job, name), savedAs(name)), "download")),
  );
}

async function follow(panel, job, { signal, isOwner }, onDone) {
  const [bar, stage] = [h("progress", { "aria-label": "Progress" }), hint()];
  stage.role = "status";
  fill(
    panel,
    card(
      titleOf(job),
      bar,
      stage,
      job.paid && hint("Its charge stands if you cancel it."),
      row(cancelButton(job)),
    ),
  );
  const replayed = job.replayed;
  while (isActive(job) || !("result" in job)) {
    if (job.progress) bar.value = job.progress;
    stage.textContent =
      job.stage ?? (job.status === "queued" ? "Waiting for a worker…" : "Working…");
    job = await api.get(route`/jobs/${job.id}`, { headers: { Prefer: "wait=1" }, signal });
  }
  if (job.status !== "done")
    return card(titleOf(job), note(job.error, job.status === "failed" ? "danger" : "caution"));

  const next = jobPanel({ signal, isOwner }, onDone);
  return [
    card(
      titleOf(job),
      origin(job),
      replayed && hint("You had paid for this before, so it was free."),
      (RESULTS[job.kind]?.show ?? showAsJson)(job, { signal, isOwner, start: next.start }),
      files(job),
    ),
    next,
  ];
}

/** An element that shows the job which its `start` was last given. */
export function jobPanel({ signal, isOwner }, onDone) {
  const panel = stack();
  let following = new AbortController();
  panel.show = async (job) => {
    following.abort();
    following = new AbortController();
    const current = AbortSignal.any([signal, following.signal]);
    const context = { signal: current, isOwner };
    const content = await follow(panel, job, context, onDone).catch((error) =>
      card(
        titleOf(job),
        note(error.message, "danger"),
        row(button("Look again", () => panel.show(job))),
      ),
    );
    if (current.aborted) return;
    fill(panel, content);
    onDone?.();
  };
  panel.start = (job) => {
    panel.show(job);
    panel.scrollIntoView({ block: "nearest" });
  };
  return panel;
}

export async function latestJob(dataset, kinds, status) {
  const lists = kinds.map((kind) =>
    api.get(
      route`/jobs?dataset=${dataset}&kind=${kind}&limit=1` + (status ? `&status=${status}` : ""),
    ),
  );
  const jobs = (await Promise.all(lists)).flatMap((list) => list.jobs);
  return jobs.sort((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at))[0];
}

/** A panel that opens on the dataset's latest job of these kinds, or else on `advice`. */
export async function latestJobPanel(context, kinds, advice, onDone) {
  const [panel, job] = [jobPanel(context, onDone), await latestJob(context.name, kinds)];
  if (job) panel.show(job);
  else fill(panel, empty(advice));
  return panel;
}
