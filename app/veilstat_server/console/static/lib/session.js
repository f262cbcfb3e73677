// What the console sends to prove who is calling. It lasts as long as the browser's tab.

const EARLY_SECONDS = 60;

export const session = {
  /** A key, or an access token. */
  get key() {
    return sessionStorage.getItem("key");
  },
  set key(key) {
    sessionStorage.removeItem("renewal");
    if (key) sessionStorage.setItem("key", key);
    else sessionStorage.removeItem("key");
  },
  /** Null with a key. With an access token, the refresh token and when to use it. */
  get renewal() {
    return JSON.parse(sessionStorage.getItem("renewal"));
  },
  /** For what should outlast a page, such as a draft. Signing out forgets it. */
  recall: (name) => JSON.parse(sessionStorage.getItem(`kept ${name}`)),
  keep: (name, value) => sessionStorage.setItem(`kept ${name}`, JSON.stringify(value)),
  forget: (name) => sessionStorage.removeItem(`kept ${name}`),
  keepTokens({ access_token, refresh_token, expires_in }) {
    const life = Math.max(expires_in - EARLY_SECONDS, expires_in / 2);
    const renewal = { refresh_token, at: expires_in && Date.now() + 1000 * life };
    this.key = access_token;
    sessionStorage.setItem("renewal", JSON.stringify(renewal));
  },
};
