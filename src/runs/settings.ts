import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import * as z from "zod";
import { messageOf, RunError } from "../agent/errors.js";
import { parseSettings, type Settings } from "../config/settings.js";
import { nameOf } from "../config/variables.js";
import { writeAtomically } from "./output-file.js";

const FILE = "settings.json";
const storedSchema = z.object({
  version: z.literal(1),
  settings: z.unknown(),
  imageFromRepo: z.boolean().optional(),
});

/** Keeps what `resume` needs. Secrets' values and plug-ins, which may hold some, are left out. */
export async function storeSettings(dir: string, given: Settings): Promise<void> {
  const { patch: _patch, mcpServers: _servers, imageFromRepo, ...settings } = given;
  settings.secret = settings.secret.map(nameOf);
  settings.mcpConfig = settings.mcpConfig.map((path) => resolve(path));
  settings.dockerfile &&= resolve(settings.dockerfile);
  if (settings.replay && existsSync(settings.replay)) settings.replay = resolve(settings.replay);
  await writeAtomically(join(dir, FILE), JSON.stringify({ version: 1, settings, imageFromRepo }), 0o600);
}

export async function storedSettings(dir: string): Promise<Settings> {
  const path = join(dir, FILE);
  try {
    const { settings, imageFromRepo } = storedSchema.parse(JSON.parse(await readFile(path, "utf8")));
    return { ...parseSettings(settings), imageFromRepo };
  } catch (cause) {
    const why = cause instanceof z.ZodError ? "it comes from a later release" : messageOf(cause);
    throw new RunError("invalid", `This run cannot be resumed, since ${path} does not open: ${why}.`, {
      cause,
    });
  }
}
