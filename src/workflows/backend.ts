import type { Backend } from "../backend/backend.js";
import type { Settings } from "../config/settings.js";

export async function connectBackend(settings: Settings): Promise<Backend> {
  if (settings.backend === "kubernetes") {
    const [{ Api }, { kubernetesBackend }, { findCluster }] = await Promise.all([
      import("../kubernetes/api.js"),
      import("../kubernetes/backend.js"),
      import("../kubernetes/config.js"),
    ]);
    return kubernetesBackend(new Api(findCluster(settings)), settings);
  }
  const [{ connectEngine }, { dockerBackend }] = await Promise.all([
    import("../docker/engine.js"),
    import("../docker/backend.js"),
  ]);
  return dockerBackend(await connectEngine(), settings.runtime);
}
