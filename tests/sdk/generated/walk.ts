// Uses the generated TypeScript client. It must compile under `strict` with no casts.

import * as veilstat from "veilstat-api";
import { createClient } from "veilstat-api/client";

function check(holds: unknown, what: string): asserts holds {
  if (!holds) throw new Error(`Expected ${what}.`);
}

export async function walk(baseUrl: string, key: string, name: string) {
  const client = createClient({ baseUrl, auth: key });
  const strict = { client, throwOnError: true } as const;

  const file = new File(["town\n" + "Aa\n".repeat(99) + "Bb\n"], "people.csv");
  const upload = await veilstat.createDataset({ ...strict, body: { name, file } });
  check(upload.data.rows === 100, "100 rows");
  const policy = { privacy_unit: null, budget: { epsilon: 20 } };
  await veilstat.setPolicy({ ...strict, path: { name }, body: policy });

  const sql = `SELECT COUNT(*) AS n FROM ${name}`;
  const answer = await veilstat.runQuery({ ...strict, body: { sql, epsilon: 10 } });
  check(Math.abs(Number(answer.data.rows[0].n) - 100) < 5, "a count near 100");
  const refusal = await veilstat.runQuery({ client, body: { sql: "SELECT", epsilon: 1 } });
  check(refusal.error?.field === "sql", "a refusal of the SQL");

  const body = { quasi_identifiers: ["town"] };
  const { id } = (await veilstat.assessDatasetRisk({ ...strict, path: { name }, body })).data;
  const headers = { Prefer: "wait=120" };
  const job = (await veilstat.getJob({ ...strict, path: { id }, headers })).data;
  check(job.kind === "risk" && job.result?.sample_uniques === 1, "one unique person");

  const path = { id, name: "records.csv" };
  const records = await veilstat.downloadJobFile({ ...strict, path, parseAs: "blob" });
  check((await records.data.text()).trim().split("\n").length === 101, "a line for each row");
}
