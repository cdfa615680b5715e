import { afterAll } from "vitest";
import type { Target } from "../../conformance/target.js";
import { backendWith, expectNoPod, images, kubectl, podSpec, watching } from "./cluster.js";

const backend = await backendWith();
afterAll(() => expectNoPod());

export function podTarget(image: Target["image"]): Target {
  return {
    image,
    canMount: false,
    canLimitProcesses: false,
    canDropInterface: false,
    start: (spec) => backend.start(podSpec({ image: images[image], ...spec }), watching()),
    async remove(id) {
      await kubectl(["delete", "pod", id]);
    },
  };
}
