import { expect, test } from "vitest";
import { mapUser } from "../../src/docker/identity.js";

const [root, me, other] = [0, 1000, 1234].map((uid) => ({ uid, gid: uid && uid + 1 }));

test.each(["docker", "podman"] as const)("rootful %s runs as the repository's owner", (flavour) => {
  expect(mapUser({ flavour, rootless: false }, other, me)).toEqual({ user: other });
});

test("rootless Docker runs as root, which is the engine's user on the host", () => {
  expect(mapUser({ flavour: "docker", rootless: true }, me, me)).toEqual({ user: root });
});

test.each([me, other])("rootless Podman keeps its user's ids when the owner is %j", (owner) => {
  expect(mapUser({ flavour: "podman", rootless: true }, owner, me)).toEqual({
    user: me,
    usernsMode: "keep-id",
  });
});

test("root, using another user's rootless Podman, runs as that user", () => {
  expect(mapUser({ flavour: "podman", rootless: true }, me, root)).toEqual({ user: root });
});
