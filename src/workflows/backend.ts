import type { Backend } from "../backend/backend.js";
import type { Settings } from "../config/settings.js";

export async function connectBackend(settings: Settings): Promise<Backend> {
  const [{ connectEngine }, { dockerBackend }] = await Promise.all([
    import("../docker/engine.js"),
    import("../docker/backend.js"),
  ]);
  return dockerBackend(await connectEngine(), settings.runtime);
}
