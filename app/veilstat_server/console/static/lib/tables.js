import { api } from "./api.js";
import { button, h, stack } from "./dom.js";

/** A column is `[title, cellOf]`, with "number" as a third item to align it right. */
const rowsOf = (columns, items) =>
  items.map((item) =>
    h(
      "tr",
      {},
      columns.map(([title, cellOf, kind]) =>
        h("td", { class: kind, "data-title": title }, h("div", {}, cellOf(item))),
      ),
    ),
  );

export function table(columns, items) {
  const header = h(
    "tr",
    {},
    columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)),
  );
  return h(
    "div.scroll",
    { tabindex: 0 },
    h(
      columns.length > 3 ? "table.wide" : "table",
      {},
      h("thead", {}, header),
      h("tbody", {}, rowsOf(columns, items)),
    ),
  );
}

/** One of the API's paged lists, with a button for older items. Null if it is empty. */
export async function pagedTable(path, name, columns) {
  const query = path + (path.includes("?") ? "&" : "?");
  let page = await api.get(`${query}limit=20`);
  if (!page[name].length) return null;
  const element = table(columns, page[name]);
  async function showOlder(older) {
    page = await api.get(`${query}limit=100&before=${page.next}`);
    element.querySelector("tbody").append(...rowsOf(columns, page[name]));
    if (page.next === null) older.remove();
  }
  return stack(element, page.next !== null && button("Show older", showOlder));
}

/** Headline figures, as `[value, meaning]` pairs. */
export const figures = (...pairs) =>
  h(
    "div.figures",
    {},
    pairs.filter(Boolean).map(([value, meaning]) => h("p", {}, h("strong", {}, value), meaning)),
  );
