// Runs the commands of tests/veilstat/dp/ldp/test_device.py. Each line in is a JSON list of
// commands to run at the same time, and each line out the list of their results.

import { writeFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import { Device, Refusal } from "../dist/device.js";
import { fileStorage } from "../dist/node.js";
import { bloomBits, fromConfig, uniformDraws } from "../dist/randomizers.js";

function deviceOf({ url, state, max_epsilon, renewal_seconds, now }) {
  const limit = { maxEpsilon: max_epsilon, renewalSeconds: renewal_seconds };
  return new Device({ url, storage: fileStorage(state), clock: () => now, ...limit });
}

const commands = {
  bloom: ({ rappor, value, cohort }) => bloomBits(rappor, value, cohort),

  randomize({ config, value, seed }) {
    const [randomizer, next] = [fromConfig(config), uniformDraws(Buffer.from(seed, "hex"))];
    let draws = 0;
    const draw = () => (draws++, next());
    const report = randomizer.instantaneous(randomizer.respond(value, draw), draw);
    return { report, draws, epsilon: randomizer.epsilon };
  },

  async spent(command) {
    await setTimeout(1000 * command.after);
    const spent = await deviceOf(command).epsilonSpent();
    await writeFile(command.then_create, "");
    return spent;
  },

  async report(command) {
    const { collection, kind, value, report_key, ticket } = command;
    const device = deviceOf(command);
    const method = { set: "reportSet", pair: "reportPair", location: "reportLocation" }[kind] ?? "report";
    const answers = ["pair", "location"].includes(kind) ? value : [value];
    try {
      const outcome = await device[method](collection, ...answers, report_key, ticket ?? undefined);
      return { outcome, spent: await device.epsilonSpent(), ever: await device.epsilonSpentEver() };
    } catch (error) {
      if (error instanceof Refusal) return { outcome: `refused ${error.status}` };
      return { outcome: error instanceof RangeError ? "unsafe" : "failed" };
    }
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await Promise.all(JSON.parse(line).map((one) => commands[one.command](one)))));
}
