// Runs the commands of tests/local/test_device.py: a JSON list in, a line of JSON out for each.

import { readFileSync } from "node:fs";

import { Device, Refusal } from "../dist/device.js";
import { fileStorage } from "../dist/node.js";
import { bloomBits, fromConfig, permanentResponse } from "../dist/randomizers.js";

const commands = {
  bloom: ({ rappor, value, cohort }) => bloomBits(rappor, value, cohort),

  randomize({ config, collection, value, secret, fresh }) {
    const randomizer = fromConfig(config);
    const seeds = [secret, fresh].map((hex) => Buffer.from(hex, "hex"));
    const { tag, kept } = permanentResponse(randomizer, collection, value, seeds[0]);
    return { tag, report: randomizer.instantaneous(kept, seeds[1]), epsilon: randomizer.epsilon };
  },

  async report({ url, state, max_epsilon, now, collection, value, report_key }) {
    const storage = fileStorage(state);
    const device = new Device({ url, storage, maxEpsilon: max_epsilon, clock: () => now });
    try {
      const outcome = await (Array.isArray(value)
        ? device.reportLocation(collection, ...value, report_key)
        : device.report(collection, value, report_key));
      return { outcome, spent: await device.epsilonSpent() };
    } catch (error) {
      if (error instanceof Refusal) return { outcome: `refused ${error.status}` };
      return { outcome: error instanceof RangeError ? "unsafe" : "failed" };
    }
  },
};

const given = JSON.parse(readFileSync(0, "utf8"));
for (const result of await Promise.all(given.map((one) => commands[one.command](one)))) {
  console.log(JSON.stringify(result));
}
