import { RunError } from "../../agent/errors.js";
import { type Command, COMMON_FLAGS } from "../command.js";

const flagsOf = ({ flags }: Command): string[] => [...Object.keys({ ...flags, ...COMMON_FLAGS }), "help"];
const firstWord = ({ name }: Command): string => name.split(" ")[0] ?? "";
const laterWords = ({ name }: Command): string[] => name.split(" ").slice(1);

function bash(commands: readonly Command[]): string {
  const cases = commands.map((command) => {
    const flags = flagsOf(command).map((flag) => `--${flag}`);
    return `      ${firstWord(command)}) words='${[...laterWords(command), ...flags].join(" ")}' ;;`;
  });
  // With no word to offer, the shell completes a file's name.
  return `_sandbox_agent() {
  local word=\${COMP_WORDS[COMP_CWORD]} words=
  if [ "$COMP_CWORD" = 1 ]; then
    words='${commands.map(firstWord).join(" ")}'
  elif [ "\${word:0:1}" = - ] || [ "\${COMP_WORDS[COMP_CWORD-1]}" = image ]; then
    case \${COMP_WORDS[1]} in
${cases.join("\n")}
    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _sandbox_agent sandbox-agent`;
}

function zsh(commands: readonly Command[]): string {
  return `autoload -U +X bashcompinit && bashcompinit\n${bash(commands)}`;
}

function fish(commands: readonly Command[]): string {
  const lines = commands.flatMap((command) => {
    const within = `-n '__fish_seen_subcommand_from ${firstWord(command)}'`;
    return [
      `-f -n __fish_use_subcommand -a ${firstWord(command)}`,
      ...laterWords(command).map((word) => `-f ${within} -a ${word}`),
      ...flagsOf(command).map((flag) => `${within} -l ${flag}`),
    ];
  });
  return lines.map((line) => `complete -c sandbox-agent ${line}`).join("\n");
}

const SHELLS = new Map(Object.entries({ bash, zsh, fish }));

export function completion(others: readonly Command[]): Command {
  const command: Command = {
    name: "completion",
    summary: "Print a script that completes commands and flags",
    operands: { shell: "bash, zsh or fish; by default, the one in $SHELL" },
    flags: {},
    examples: [
      ["bash >> ~/.bashrc", "Complete in bash"],
      ["fish > ~/.config/fish/completions/sandbox-agent.fish", "Complete in fish"],
    ],
    async action({ operands, output }) {
      const script = SHELLS.get(operands[0] ?? process.env.SHELL?.split("/").at(-1) ?? "")?.([
        ...others,
        command,
      ]);
      if (!script) throw new RunError("invalid", "Name the shell: bash, zsh or fish.");
      output.report({ type: "completion", script }, script);
    },
  };
  return command;
}
