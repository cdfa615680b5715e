// Holds a busy sandbox until it is killed. It prints the container's id.
import { testSandbox, toolsOn } from "../support/sandbox.js";

const sandbox = await testSandbox();
const { bash } = await toolsOn(sandbox);
await bash("trap '' TERM HUP; setsid sleep 600 &");
await bash("sleep 600", { background: true });
console.log(sandbox.id);
