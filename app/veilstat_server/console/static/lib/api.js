// The public API. Paths are written without /v1, and sent relative to the page, which may be on a sub-path.

/** The key lasts as long as the browser's tab. */
export const session = {
  get key() {
    return sessionStorage.getItem("key");
  },
  set key(key) {
    if (key) sessionStorage.setItem("key", key);
    else sessionStorage.removeItem("key");
  },
};

/** A refusal, by the service or by a form. `field` names the input at fault. */
export class Problem extends Error {
  constructor({ detail, field, status }) {
    super(detail);
    Object.assign(this, { field, status });
  }
}

/** A template tag that escapes each value as one part of an address. */
export const route = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

const UNREACHABLE = "The service cannot be reached. Check that it is running, and try again.";
const authorization = () => `Bearer ${session.key}`;

function refusal(status, text) {
  try {
    return new Problem(JSON.parse(text));
  } catch {
    return new Problem({
      status,
      detail: `The server in front of the service answered ${status}.`,
    });
  }
}

async function request(method, path, { body, headers, signal } = {}) {
  const response = await fetch(`v1${path}`, {
    method,
    signal,
    cache: "no-store",
    body: body && JSON.stringify(body),
    headers: {
      Authorization: authorization(),
      ...(body && { "Content-Type": "application/json" }),
      ...headers,
    },
  }).catch(() => {
    throw new Problem({ detail: UNREACHABLE });
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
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
function upload(path, form, onProgress) {
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    call.open("POST", `v1${path}`);
    call.setRequestHeader("Authorization", authorization());
    call.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    call.onerror = () => reject(new Problem({ detail: UNREACHABLE }));
    call.onload = () =>
      call.status < 300
        ? resolve(JSON.parse(call.responseText))
        : reject(refusal(call.status, call.responseText));
    call.send(form);
  });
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
