// The public API. Paths are written without /v1, and sent relative to the page, which may be on a sub-path.

import { session } from "./session.js";

/** A refusal, by the service or by a form. `field` names the input at fault, or `target` is it. */
export class Problem extends Error {
  constructor({ detail, field, status, target }) {
    super(detail);
    Object.assign(this, { field, status, target });
  }
}

/** A template tag that escapes each value as one part of an address. */
export const route = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

const UNREACHABLE = "The service cannot be reached. Check that it is running, and try again.";

/** Drops later sentences that advise a call to the API, which is no help on a page. */
const withoutRoutes = (detail) =>
  detail
    .split(/(?<=\.) /)
    .filter((sentence, i) => i === 0 || !sentence.includes("/v1/"))
    .join(" ");

function refusal(status, text) {
  try {
    const problem = JSON.parse(text);
    return new Problem({ ...problem, detail: withoutRoutes(problem.detail) });
  } catch {
    return new Problem({
      status,
      detail: `The server in front of the service answered ${status}.`,
    });
  }
}

function send(method, path, { body, headers, signal } = {}) {
  return fetch(`v1${path}`, {
    method,
    signal,
    cache: "no-store",
    body: body && JSON.stringify(body),
    headers: { ...(body && { "Content-Type": "application/json" }), ...headers },
  }).catch(() => {
    throw new Problem({ detail: UNREACHABLE });
  });
}

async function accepted(response) {
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

const withoutKey = async (...call) => (await accepted(await send(...call))).json();
export const signOnProvider = async () => (await withoutKey("GET", "/sign-on")).provider;
export const exchange = (grant) => withoutKey("POST", "/sign-on/token", { body: grant });

let renewing = null;

/** Requests share one renewal, since a refresh token may be good for one use. */
function renew() {
  const { refresh_token } = session.renewal;
  renewing ??= exchange({ grant_type: "refresh_token", refresh_token })
    .then((tokens) => {
      if (session.renewal?.refresh_token !== refresh_token) return; // signed out meanwhile
      session.keepTokens({ ...tokens, refresh_token: tokens.refresh_token ?? refresh_token });
    })
    .finally(() => (renewing = null));
  return renewing;
}

async function authorization() {
  const { refresh_token, at } = session.renewal ?? {};
  // If this fails, the token in hand may still do.
  if (refresh_token && at && Date.now() >= at) await renew().catch(() => {});
  return `Bearer ${session.key}`;
}

async function request(method, path, options = {}) {
  const attempt = (Authorization) =>
    send(method, path, { ...options, headers: { Authorization, ...options.headers } });
  const sent = await authorization();
  const response = await attempt(sent);
  const isRefused = response.headers.get("WWW-Authenticate")?.includes("invalid_token");
  if (!isRefused || !session.renewal?.refresh_token) return accepted(response);
  // A token is refused before the request has any effect, so a second try is safe.
  if (sent === `Bearer ${session.key}`) await renew();
  return accepted(await attempt(await authorization()));
}

// A whole number beyond 2^53, such as an id, would otherwise turn into its neighbour.
export const exactNumber = (digits) =>
  /^-?\d+$/.test(digits) && !Number.isSafeInteger(Number(digits)) && JSON.rawJSON
    ? JSON.rawJSON(digits)
    : Number(digits);
const keepDigits = (_name, value, context) =>
  typeof value === "number" && context ? exactNumber(context.source) : value;
const bodyOf = async (response) => JSON.parse(await response.text(), keepDigits);
const json = async (...call) => bodyOf(await request(...call));

/**
 * Reads something in order to edit it. `value` is null if the service answers `absentStatus`.
 * `save` is refused if anybody else has changed it since it was read, or last saved here.
 * Give it `basedOn` for a body that was made from another reading, with that one's ETag.
 */
async function edit(path, absentStatus) {
  const read = await request("GET", path).catch((error) => {
    if (error.status !== absentStatus) throw error;
  });
  let etag = read?.headers.get("ETag");
  async function save(body, basedOn = etag) {
    const headers = basedOn ? { "If-Match": basedOn } : { "If-None-Match": "*" };
    const saved = await request("PUT", path, { body, headers });
    etag = saved.headers.get("ETag");
    return bodyOf(saved);
  }
  return { value: read ? await bodyOf(read) : null, save };
}

/** `fetch` cannot report an upload's progress. */
async function sendForm(path, form, idempotencyKey, onProgress) {
  const credential = await authorization();
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    call.open("POST", `v1${path}`);
    call.setRequestHeader("Authorization", credential);
    call.setRequestHeader("Idempotency-Key", idempotencyKey);
    call.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    call.onerror = () => reject(new Problem({ detail: UNREACHABLE }));
    call.onload = () =>
      call.status < 300
        ? resolve(JSON.parse(call.responseText))
        : reject(refusal(call.status, call.responseText));
    call.send(form);
  });
}

/** Until an upload is known to have ended, the same one goes with the same key, and counts once. */
async function upload(path, form, onProgress) {
  const parts = [...form.values()].map((part) =>
    part instanceof File ? [part.name, part.size, part.lastModified] : part,
  );
  const name = `upload ${JSON.stringify([path, parts])}`;
  const key = session.recall(name) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  session.keep(name, key);
  const reply = await sendForm(path, form, key, onProgress).catch((error) => {
    if (error.status === 422) session.forget(name);
    throw error;
  });
  session.forget(name);
  return reply;
}

export const api = {
  get: (path, options) => json("GET", path, options),
  post: (path, body) => json("POST", path, { body }),
  put: (path, body) => json("PUT", path, { body }),
  patch: (path, body) => json("PATCH", path, { body }),
  delete: (path) => json("DELETE", path),
  file: (path, options) => request("GET", path, options),
  edit,
  upload,
};

export const jobFile = (job, name) => api.file(route`/jobs/${job.id}/files/${name}`);

/** Hands a response to the browser as a download. */
export async function save(response, name) {
  const href = URL.createObjectURL(await (await response).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
