import type { Model } from "../agent/model.js";
import type { Settings } from "../config/settings.js";

/** The model that the settings name. Its code is loaded only now. */
export async function modelFor(
  { provider, model, effort, replay }: Settings,
  repo: string,
  onBackoff?: (delayMs: number) => void,
): Promise<Model> {
  if (replay === undefined) {
    return (await import("../models/index.js")).createModel({ provider, model, effort, onBackoff });
  }
  const [{ replayModel }, { repliesOf }] = await Promise.all([
    import("../models/replay.js"),
    import("../runs/replay.js"),
  ]);
  return replayModel(await repliesOf(replay, repo));
}
