// Forms whose inputs are named as the API's fields are, so that a refusal lands beside its cause.

import { Problem } from "./api.js";
import { announce, fill, h, note, pageName, row } from "./dom.js";

let fieldCount = 0;

/** Wraps `control` with its label. `read` gives the value, or undefined to leave it out. */
function field(name, label, control, read, { hint, quiet } = {}) {
  const id = (control.id = `field-${++fieldCount}`);
  const isGroup = control.role === "group";
  control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
  if (isGroup) control.ariaLabel = label;
  const element = h(
    "div.field",
    { "data-field": name },
    h(
      isGroup ? "span.label" : quiet ? "label.unseen" : "label.label",
      { for: !isGroup && id },
      label,
    ),
    control,
    hint && h("p.hint", { id: `${id}-hint` }, hint),
    h("p.error", { id: `${id}-error`, role: "alert" }),
  );
  return Object.assign(element, { control, read });
}

export function text(name, label, { value, hint, quiet, ...attributes } = {}) {
  const input = h("input", { type: "text", autocomplete: "off", value, ...attributes });
  return field(name, label, input, () => input.value.trim() || undefined, { hint, quiet });
}

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const THOUSANDS_OR_DECIMALS = /^[-+]?[1-9]\d{0,2}\.000$/;

/** Why `written` is not plainly one number, if it is not. */
export function numberFault(written) {
  if (THOUSANDS_OR_DECIMALS.test(written))
    return `Write ${written} as ${written.replace(".", "")} or as ${Number(written)}.`;
  if (!NUMBER.test(written) || !Number.isFinite(Number(written)))
    return "Write a number such as 0.5 or 1200, with no commas or spaces.";
}

/** A text input, since a browser's number input drops commas and turns with the wheel. */
export function numeric(name, label, { value, min, max, step, ...options } = {}) {
  const shown = value?.rawJSON ?? value;
  const element = text(name, label, { value: shown, class: "numeric", ...options });
  const written = element.read;
  function fault() {
    const amount = element.read();
    if (amount < min) return `Give at least ${min}.`;
    if (amount > max) return `Give at most ${max}.`;
    if (step === 1 && amount % 1) return "Give a whole number.";
  }
  element.read = () => written() && Number(written());
  element.check = () => {
    const detail = written() && (numberFault(written()) ?? fault());
    if (detail) throw new Problem({ detail, target: element });
  };
  return element;
}

export function paragraph(name, label, { value, hint, quiet, ...attributes } = {}) {
  const input = h("textarea", { rows: 3, spellcheck: "false", ...attributes }, value);
  return field(name, label, input, () => input.value, { hint, quiet });
}

/** Reads as the lines that are not blank, or undefined if there are none. */
export function lines(name, label, options) {
  const element = paragraph(name, label, options);
  element.read = () => {
    const found = element.control.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    return found.length ? found : undefined;
  };
  return element;
}

/** `options` are `[value, label]` pairs, or values that are their own labels. */
export function select(name, label, options, { value, hint, quiet, required } = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const items = pairs.map(([candidate, shown], index) =>
    h(
      "option",
      { value: candidate === undefined ? "" : index, selected: candidate === value },
      shown,
    ),
  );
  const input = h("select", { required }, items);
  return field(name, label, input, () => pairs[input.selectedIndex]?.[0], { hint, quiet });
}

export const optional = (values) => [[undefined, "None"], ...values];

export function choices(name, label, values, { hint, checked = [] } = {}) {
  const boxes = values.map((value) =>
    h("input", { type: "checkbox", checked: checked.includes(value) }),
  );
  const group = h(
    "div.choices",
    { role: "group" },
    values.map((value, i) => h("label", {}, boxes[i], value)),
  );
  return field(name, label, group, () => values.filter((_, i) => boxes[i].checked), { hint });
}

export function checkbox(label, checked, attributes = {}) {
  const box = h("input", { type: "checkbox", checked, ...attributes });
  return Object.assign(h("label.checkbox", {}, box, label), { read: () => box.checked });
}

export function file(name, label, { hint, ...attributes } = {}) {
  const input = h("input", { type: "file", ...attributes });
  return field(name, label, input, () => input.files[0], { hint });
}

const fieldsOf = (element) =>
  [...element.querySelectorAll(".field")].filter((f) => !f.closest("[hidden]"));

/** Puts the labels of `fields` in place of the API's names for them. */
function inFormsWords(message, fields) {
  const labels = new Map(fields.map((f) => [f.dataset.field, f.firstChild.textContent]));
  return message
    .replace(/(?<!['"\w.])[a-z]+([._][a-z]+)+\b/g, (name) =>
      labels.has(name) ? `“${labels.get(name)}”` : name,
    )
    .replace(/^List should have (at \w+ \d+) items?.*/, "Give $1.");
}

function showProblem(element, error) {
  const [fields, blamed] = [fieldsOf(element), `${error.field}.`];
  const target =
    error.target ??
    fields.find(({ dataset }) => blamed.startsWith(`${dataset.field}.`)) ??
    fields.find(({ dataset }) => dataset.field.startsWith(blamed));
  if (!target) {
    const failure = note(inFormsWords(error.message, fields), "danger");
    return fill(element.querySelector(".failure"), failure);
  }
  const message = error.message.replace(`${error.field}: `, "");
  target.querySelector(".error").textContent = inFormsWords(message, fields);
  target.control.ariaInvalid = "true";
  target.closest("details")?.setAttribute("open", "");
  (target.control.querySelector("input") ?? target.control).focus();
}

export function clearProblems(element) {
  fill(element.querySelector(".failure"));
  for (const { control, lastChild } of element.querySelectorAll(".field")) {
    control.ariaInvalid = null;
    fill(lastChild);
  }
}

/** The visible fields' values, by name. Refuses a number that is not plainly written. */
export function valuesOf(element) {
  const fields = fieldsOf(element);
  for (const { check } of fields) check?.();
  return Object.fromEntries(fields.map((f) => [f.dataset.field, f.read()]));
}

export function refuse(name, detail) {
  throw new Problem({ field: name, detail });
}

/** `actions` maps each button's label to a function of the values. The first is the main one. */
export function form(children, actions) {
  const buttons = Object.keys(actions).map((label, i) =>
    h(i ? "button.plain" : "button.primary", {}, label),
  );
  const element = h("form.stack", { onsubmit: submit }, children, h("div.failure"), row(buttons));
  async function submit(event) {
    event.preventDefault();
    if (buttons.some((button) => button.ariaBusy)) return;
    const pressed = event.submitter ?? buttons[0];
    pressed.ariaBusy = "true";
    clearProblems(element);
    const page = pageName();
    try {
      await actions[pressed.textContent](valuesOf(element));
    } catch (error) {
      if (element.isConnected) showProblem(element, error);
      else announce(page, note(`${pressed.textContent} failed. ${error.message}`, "danger"));
    } finally {
      pressed.ariaBusy = null;
    }
  }
  return element;
}

/** Shows `children` only while a select's value passes `test`. */
export function when(selection, test, ...children) {
  const element = h("fieldset.stack", {}, children);
  // Disabled too, so that a hidden field is not required.
  const update = () => (element.hidden = element.disabled = !test(selection.read()));
  selection.addEventListener("change", update);
  update();
  return element;
}
