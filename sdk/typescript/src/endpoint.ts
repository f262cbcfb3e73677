/** A collection's two routes. */

import type { SentConfig } from "./config.js";

const TIMEOUT_MILLISECONDS = 30_000;

/** The service refused a request that a retry would not mend, such as one with a wrong key. */
export class Refusal extends Error {
  override name = "Refusal";

  constructor(
    readonly status: number,
    problem: string,
  ) {
    super(`The service answered ${status}: ${problem}`);
  }
}

export class Endpoint {
  constructor(
    private readonly url: string,
    private readonly reportKey: string,
  ) {}

  /** Undefined if the service is out of reach. */
  config(): Promise<SentConfig | undefined> {
    return this.request("config", "mechanism", {});
  }

  async send(body: object, key: string): Promise<boolean> {
    const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
    return Boolean(await this.request("reports", "accepted", { method: "POST", headers, body: JSON.stringify(body) }));
  }

  /** A redirect, or a reply without the `expected` field, is from something in between. */
  private async request(part: string, expected: string, options: RequestInit) {
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), TIMEOUT_MILLISECONDS);
    try {
      const response = await fetch(`${this.url}/${part}`, {
        ...options,
        headers: { Authorization: `Bearer ${this.reportKey}`, ...options.headers },
        credentials: "omit",
        referrerPolicy: "no-referrer", // the page's address may well be the value
        redirect: "error",
        signal: deadline.signal,
      });
      const [status, text] = [response.status, await response.text()];
      if (status >= 400 && status < 500 && status !== 408 && status !== 429) throw new Refusal(status, text);
      const reply = response.ok ? JSON.parse(text) : undefined;
      return reply?.[expected] === undefined ? undefined : reply;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      return undefined;
    } finally {
      clearTimeout(timer);
    }
  }
}
