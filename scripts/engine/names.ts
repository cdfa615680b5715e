/** The images that tests can count on. */
export const IMAGES = {
  /** The default image under a fixed name. */
  debian: "sandbox-agent-test/debian",
  /** Static BusyBox and nothing else. */
  busybox: "sandbox-agent-test/busybox",
};

/** Where the private engine keeps its images between runs. */
export const ENGINE_FOLDER = process.env.SANDBOX_AGENT_TEST_ENGINE_DIR || "/var/lib/sandbox-agent-engine";
