// The authorisation code flow, with PKCE. The service passes the code on to the provider, so the
// console still connects to nothing but the service.

import { exchange, Problem } from "./api.js";
import { session } from "./session.js";

const base64url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));
const home = () => location.origin + location.pathname;

/** Leaves for the provider's own pages. */
export async function beginSignOn(provider) {
  if (!crypto.subtle) throw new Problem({ detail: "Single sign-on needs an https address." });
  const attempt = { state: random(), verifier: random(), place: location.hash };
  const challenge = await crypto.subtle.digest(
    "SHA-256",
    new TextEncoder().encode(attempt.verifier),
  );
  const fields = {
    ...provider.parameters,
    response_type: "code",
    client_id: provider.client_id,
    scope: provider.scope,
    redirect_uri: home(),
    state: attempt.state,
    nonce: random(), // some providers insist, though the ID token is not used
    code_challenge: base64url(challenge),
    code_challenge_method: "S256",
  };
  const address = new URL(provider.authorization_endpoint);
  for (const [name, value] of Object.entries(fields)) address.searchParams.set(name, value);
  sessionStorage.setItem("attempt", JSON.stringify(attempt));
  location.assign(address);
}

/** Takes the provider's reply from the address, if that holds one. */
export async function finishSignOn() {
  const reply = new URLSearchParams(location.search);
  if (!reply.has("code") && !reply.has("error")) return;
  const attempt = JSON.parse(sessionStorage.getItem("attempt"));
  sessionStorage.removeItem("attempt");
  history.replaceState(null, "", home() + (attempt?.place ?? ""));
  // Otherwise a link could sign someone in as a stranger.
  if (!attempt || attempt.state !== reply.get("state"))
    throw new Problem({ detail: "That sign-in was not begun in this tab. Sign in again." });
  if (reply.has("error"))
    throw new Problem({ detail: `The provider refused the sign-in (${reply.get("error")}).` });
  session.keepTokens(
    await exchange({
      grant_type: "authorization_code",
      code: reply.get("code"),
      code_verifier: attempt.verifier,
      redirect_uri: home(),
    }),
  );
}
