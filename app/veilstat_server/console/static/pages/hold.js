import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";

/** Says that a restored service is holding releases. Others learn it when they ask for one. */
export async function holdBanner({ role }) {
  if (role !== "admin" && role !== "auditor") return null;
  const { on_hold, since, waiting } = await api.get("/hold");
  const names = waiting.map(({ name }) => name).join(", ");
  return (
    on_hold &&
    h(
      "p.note.caution",
      { role: "status" },
      h("strong", {}, "New noisy releases are on hold. "),
      `The service was restored, so charges made after ${time(since)} may be missing. `,
      names && `Spending has yet to be stated for ${names}. `,
      "The admin ends the hold with ",
      h("code", {}, "veilstat hold"),
      ".",
    )
  );
}
