// Builds elements. Strings only ever become text nodes, so users' text stays text.

const nodes = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, classes, attributes, children) {
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** `h("p.hint", { id: "x" }, "text")`. Children may be nested lists; empty ones are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, attributes, children);
}

export function svg(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    classes,
    attributes,
    children,
  );
}

export const fill = (element, ...children) => element.replaceChildren(...nodes(children));

export const link = (href, text) => h("a", { href }, text);
export const hint = (...text) => h("p.hint", {}, text);
export const row = (...children) => h("div.row", {}, children);
export const stack = (...children) => h("div.stack", {}, children);
export const card = (title, ...children) =>
  h("section.card", {}, title && h("h2", {}, title), children);
export const empty = (text, next) => h("div.empty", {}, h("p", {}, text), next && h("p", {}, next));
export const note = (text, tone = "neutral") =>
  h(`p.note.${tone}`, { role: tone === "danger" && "alert" }, text);
export const notes = (texts) =>
  texts.length > 0 &&
  h(
    "ul.notes",
    {},
    texts.map((text) => h("li", {}, text)),
  );
export const asJson = (value) =>
  h("pre.scroll", { tabindex: 0 }, h("code", {}, JSON.stringify(value, null, 2)));
export const more = (summary, ...children) =>
  h("details", {}, h("summary", {}, summary), stack(children));
export const heading = (title, ...subtitle) => h("hgroup", {}, h("h1", {}, title), hint(subtitle));

/** A narrow column for what is asked, beside a wide one for what comes of it. */
export const split = (narrow, wide) => h("div.split", {}, stack(narrow), stack(wide));

export const navigation = (items, current, base) =>
  items.map((item) =>
    h("a", { href: `${base}/${item.id}`, "aria-current": item === current && "page" }, item.title),
  );

export const pageName = () => document.querySelector("main h1")?.textContent;

/** The outcome that a page was handed when it reloaded itself. */
export const handedOn = (outcome) =>
  outcome && h("div", { role: "status", tabindex: -1, autofocus: true }, outcome);

/** Tells, above whatever page is open, what came of work on the `page` that has been left. */
export function announce(page, outcome) {
  const dismiss = button("Dismiss", () => notice.remove());
  const notice = card(`From ${page}`, outcome, row(dismiss));
  document.querySelector("#notices").append(notice);
}

/** Runs one action at a time, and shows a failure beside itself. */
export function button(label, action, kind = "plain") {
  const failure = h("span.error", { role: "alert" });
  const element = h(`button.${kind}`, { type: "button", onclick: run }, label);
  async function run() {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    failure.remove();
    const page = pageName();
    try {
      await action(element);
    } catch (error) {
      failure.textContent = error.message;
      if (element.isConnected) element.after(failure);
      else announce(page, note(`${label} failed. ${error.message}`, "danger"));
    } finally {
      element.ariaBusy = null;
    }
  }
  return element;
}

/** A key that is shown this once. */
export const secret = (label, key) =>
  h(
    "div.note.good",
    { role: "status" },
    `${label} Copy it now: it is shown this once.`,
    h("code.secret", {}, key),
  );
