import { createCipheriv } from "node:crypto";
import photon from "@silvia-odwyer/photon-node";

/** An image in one colour, or of noise, which does not compress. */
export function picture(width: number, height: number, fill: number[] | "noise" = [200, 0, 0, 255]) {
  const blank = Buffer.alloc(width * height * 4, fill === "noise" ? 0 : Buffer.from(fill));
  const pixels =
    fill === "noise"
      ? createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(blank)
      : blank;
  const image = new photon.PhotonImage(pixels, width, height);
  return {
    png: () => Buffer.from(image.get_bytes()),
    jpeg: () => Buffer.from(image.get_bytes_jpeg(90)),
    webp: () => Buffer.from(image.get_bytes_webp()),
  };
}

export function decoded(base64: string) {
  const image = photon.PhotonImage.new_from_base64(base64);
  return { width: image.get_width(), height: image.get_height(), pixels: image.get_raw_pixels() };
}
