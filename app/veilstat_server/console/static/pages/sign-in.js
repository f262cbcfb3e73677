import { api, session } from "../lib/api.js";
import { card, h, heading } from "../lib/dom.js";
import { form, refuse, text } from "../lib/forms.js";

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
  return h(
    "div.stack.narrow",
    {},
    heading("Sign in", "Learn about people, and nothing about a person."),
    card(null, form(key, { "Sign in": signIn })),
  );
}
