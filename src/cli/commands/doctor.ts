import { EXIT_CODES } from "../../agent/errors.js";
import { BACKEND_KEYS, type Command, REPO_FLAG, settingFlags } from "../command.js";

/** On a cluster it starts the pods that probe the network, as a run would. */
const PROBE_KEYS = ["network", "pullSecret", "nodeSelector", "acceptOpenNetwork"] as const;

export const doctor: Command = {
  name: "doctor",
  summary: "Check the settings, the engine, the image and the key",
  flags: {
    ...settingFlags(["model", "provider", "image", "runtime", ...BACKEND_KEYS, ...PROBE_KEYS]),
    ...REPO_FLAG,
  },
  examples: [
    ["", "Check all that a run here needs"],
    ["--provider openai --model qwen3", "Check another model"],
  ],
  async action(context) {
    const { output } = context;
    const { diagnose } = await import("../../workflows/doctor.js");
    const { plain } = await import("../../text/safe.js");
    const { bold, green, red, yellow } = output.out.colours;
    const marks = { ok: green("✓"), warning: yellow("!"), problem: red("✗") };
    let ready = true;
    for await (const finding of diagnose(() => context.settings(), context.signal)) {
      const { subject, state, detail } = finding;
      output.report(
        { type: "finding", ...finding },
        `${marks[state]} ${bold(subject.padEnd(9))}${plain(detail)}`,
      );
      output.err.wait("Checking");
      ready &&= state !== "problem";
    }
    return ready ? 0 : EXIT_CODES.error;
  },
};
