/** The images that tests can count on. */
export const IMAGES = {
  /** The default image under a fixed name. */
  debian: "sandbox-agent-test/debian",
  /** Static BusyBox and nothing else. */
  busybox: "sandbox-agent-test/busybox",
};
