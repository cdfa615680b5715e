import { expect, test } from "vitest";
import { sharedTools, type Target } from "./target.js";

export function shellCases(target: Target) {
  const tools = sharedTools(target);

  test("the directory and exported variables persist", async () => {
    await tools.bash("mkdir sub; cd sub; export A=1");
    expect((await tools.bash("pwd; echo $A")).text).toBe("/workspace/sub\n1");
  });
}
