import { api, signOnProvider } from "../lib/api.js";
import { button, card, h, heading, note, row } from "../lib/dom.js";
import { form, refuse, text } from "../lib/forms.js";
import { session } from "../lib/session.js";
import { beginSignOn } from "../lib/sign-on.js";

/** It comes when it is ready, so that a provider that is down does not hold up those with keys. */
async function offerSignOn(keyCard) {
  try {
    const provider = await signOnProvider();
    if (!provider?.client_id) return;
    const label = `Sign in with ${new URL(provider.issuer).hostname}`;
    keyCard.before(card(null, row(button(label, () => beginSignOn(provider), "primary"))));
  } catch (error) {
    if (error.status === 503) keyCard.before(note(error.message, "caution"));
  }
}

export function signInPage(onSignedIn) {
  async function signIn({ key }) {
    if (!/^[ -~]+$/.test(key ?? ""))
      refuse("key", "That is not a key. Paste it again, with nothing around it.");
    session.key = key;
    try {
      await api.get("/me");
    } catch (error) {
      session.key = null;
      refuse("key", error.status === 401 ? "The service does not know this key." : error.message);
    }
    await onSignedIn();
  }
  const key = text("key", "Your key", {
    type: "password",
    required: true,
    autofocus: true,
    hint: "The admin gives out keys. The admin's own is printed when the service first starts.",
  });
  const keyCard = card(null, form(key, { "Sign in": signIn }));
  offerSignOn(keyCard);
  return h(
    "div.stack.narrow",
    {},
    heading("Sign in", "Learn about people, and nothing about a person."),
    keyCard,
  );
}

export const noRolePage = ({ name }, reload) =>
  h(
    "div.stack.narrow",
    {},
    heading("You have no role yet", `Ask the admin to give one to ${name}.`),
    row(button("Check again", () => reload())),
  );
