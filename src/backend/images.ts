import type { Watch } from "./watch.js";

export interface Image {
  name: string;
  id: string;
}

/** What a back end can do with images. */
export interface Images {
  /** Makes a named image, or else the default one, ready to start. */
  ensure(name: string | undefined, watch: Watch): Promise<Image>;
}
