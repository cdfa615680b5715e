import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { IMAGES } from "../scripts/engine/names.js";

const docker = async (...args: string[]): Promise<string> =>
  (await promisify(execFile)("docker", args)).stdout.trim();

/** A run as mini-swe-agent makes one, with no model and no process of its own to start. */
export async function baselineRun(repo: string, commands: readonly string[]): Promise<void> {
  const id = await docker(
    "run",
    "-d",
    "--network",
    "none",
    "-v",
    `${repo}:/workspace`,
    IMAGES.debian,
    "sleep",
    "2h",
  );
  try {
    for (const command of commands) await docker("exec", "-w", "/workspace", id, "bash", "-lc", command);
  } finally {
    await docker("rm", "-f", id);
  }
}
