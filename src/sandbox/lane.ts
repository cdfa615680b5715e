import { MarkerSplitter, newMarker, printNote } from "./markers.js";
import { quote } from "./quote.js";
import type { Channel } from "./sandbox.js";

/**
 * Each round starts a fresh `sh` in its own session, before its command is known, so a call waits for no fork.
 * "exit" ends the call. "free" follows once no child holds the pipe. A round begins only on the marker, so
 * input that a command left unread ends the lane instead of being run.
 */
export const LANE = [
  "read -r _m; _s=; command -v setsid >/dev/null && _s=setsid;",
  'while read -r _l && [ "$_l" = "$_m" ]; do',
  `{ $_s sh 2>&1; ${printNote('"$_m"', '"exit $?"')}; } 2>/dev/null | cat;`,
  `${printNote('"$_m"', "free")}; done`,
].join(" ");

/** Every process of a call inherits this, which lets a timeout find one that has left the call's tree. */
export const CALL_VARIABLE = "SANDBOX_AGENT_CALL";

const DISCARD_PAUSE_MS = 50;

export interface Command {
  id: string;
  argv: readonly string[];
  cwd: string;
  stdin?: Uint8Array;
  waitForChildren?: boolean;
  onOutput(chunk: Buffer): void;
}

interface Call extends Command {
  exitCode?: number;
  finish(exitCode: number | undefined): void;
}

/** A process held open in the sandbox that runs one command at a time. Opening one is the slow part. */
export class Lane {
  /** `held` is between a call's end and the exit of its last child. */
  state: "starting" | "ready" | "busy" | "held" | "closed" = "starting";
  /** The process, and session, that runs the next or the current command. */
  pid = 0;
  /** What was printed outside any call. An engine reports a failure to start this way. */
  private stray = "";
  private call: Call | undefined;
  private readonly marker = newMarker();

  constructor(
    private readonly channel: Channel,
    private readonly onChange: (lane: Lane) => void,
  ) {
    const splitter = new MarkerSplitter(
      this.marker,
      (chunk) => this.onOutput(chunk),
      (note) => this.onNote(note),
    );
    channel.on("data", (chunk: Buffer) => splitter.push(chunk));
    for (const event of ["end", "close", "error"]) channel.on(event, () => this.close());
    channel.write(`${this.marker}\n`);
    this.arm();
  }

  /** Resolves with the exit status, or with nothing if the lane died first. */
  run(command: Command): Promise<number | undefined> {
    if (this.state !== "busy") return Promise.resolve(undefined);
    return new Promise((finish) => {
      this.call = { ...command, finish };
      this.channel.write(scriptFor(command, this.marker));
    });
  }

  failure(): string {
    return `${this.stray}${this.channel.stderr()}`.trim();
  }

  close(): void {
    if (this.state === "closed") return;
    this.channel.destroy();
    this.endCall(undefined);
    this.become("closed");
  }

  private arm(): void {
    this.state = "starting";
    this.channel.write(`${this.marker}\n${printNote(quote(this.marker), '"ready $$"')}\n`);
  }

  private onOutput(chunk: Buffer): void {
    if (this.call) return this.call.onOutput(chunk);
    if (this.state !== "held") {
      this.stray = `${this.stray}${chunk.toString()}`.slice(-1000);
      return;
    }
    // Nobody reads a leftover child's output, so a chatty one is slowed rather than given a core.
    this.channel.pause();
    setTimeout(() => this.channel.resume(), DISCARD_PAUSE_MS).unref();
  }

  private onNote(note: string): void {
    const [kind, value] = note.split(" ");
    const { call, state } = this;
    if (kind === "ready" && state === "starting" && Number(value) > 1) {
      this.pid = Number(value);
      this.become("ready");
    } else if (kind === "stdin" && call?.stdin) {
      this.channel.write(call.stdin);
    } else if (kind === "exit" && call) {
      call.exitCode = Number(value);
      if (call.waitForChildren) return;
      this.endCall(call.exitCode);
      this.become("held");
    } else if (kind === "free" && (state === "held" || call?.exitCode !== undefined)) {
      this.endCall(call?.exitCode);
      this.arm();
    } else {
      this.close();
    }
  }

  private endCall(exitCode: number | undefined): void {
    this.call?.finish(exitCode);
    this.call = undefined;
  }

  private become(state: Lane["state"]): void {
    this.state = state;
    this.onChange(this);
  }
}

/** One compound command, so that the shell has read all of it before any payload follows. */
function scriptFor({ id, argv, cwd, stdin }: Command, marker: string): string {
  const [program, flag, script, name, ...args] = argv;
  // The lane's shell is already a fresh `sh`. Using it saves a process and lifts the limit on an argument's size.
  const inline = program === "sh" && flag === "-c" && script !== undefined && (name ?? "sh") === "sh";
  const run = inline
    ? `set -- ${args.map(quote).join(" ")}; eval ${quote(script)}`
    : `exec ${argv.map(quote).join(" ")}`;
  const fed = stdin?.length
    ? `${printNote(quote(marker), "stdin")}; head -c ${stdin.length} | { ${run}; }`
    : `exec </dev/null; ${run}`;
  return `{ export ${CALL_VARIABLE}=${id}; cd ${quote(cwd)} || exit 126; ${fed}; exit; }\n`;
}
