import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

import type { Storage } from "./device.js";

/** Keeps a device's state in one file, for one process at a time. A crash leaves it whole. */
export function fileStorage(file: string): Storage {
  return {
    async getItem() {
      try {
        return await readFile(file, "utf8");
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code === "ENOENT") return null;
        throw error;
      }
    },
    async setItem(_key, value) {
      await mkdir(dirname(file), { recursive: true });
      await writeFile(`${file}.new`, value, { mode: 0o600, flush: true });
      await rename(`${file}.new`, file);
    },
  };
}
