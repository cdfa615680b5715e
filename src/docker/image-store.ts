import type { Images } from "../backend/images.js";
import type { Engine } from "./engine.js";
import { ensureImage } from "./images.js";

export function imageStore(engine: Engine): Images {
  return { ensure: (image, watch) => ensureImage(engine, { image, ...watch }) };
}
