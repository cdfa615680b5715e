import photon from "@silvia-odwyer/photon-node";
import { imageDimensionsFromData } from "image-dimensions";
import { serve } from "./serve.mjs";

/** @import { ImageAnswer, ImageJob } from "../src/tools/image.js" */

const JPEG_QUALITY = 80;

serve(redraw);

/**
 * Decodes an image and encodes it afresh, so that what the model is sent is sound whatever the file was.
 * @param {ImageJob} job
 * @returns {ImageAnswer}
 */
function redraw({ bytes, maxPixels, maxSide, maxBytes }) {
  const size = imageDimensionsFromData(bytes);
  if (!size || size.width * size.height === 0) throw new Error("The image has no size.");
  const { width, height } = size;
  if (width * height > maxPixels) return { width, height };
  let image = photon.PhotonImage.new_from_byteslice(bytes);
  for (let side = maxSide; ; side = Math.floor(side * 0.75)) {
    image = fitted(image, side);
    const png = image.get_bytes();
    const lossless = png.length <= maxBytes;
    const encoded = lossless ? png : onWhite(image).get_bytes_jpeg(JPEG_QUALITY);
    if (encoded.length > maxBytes) continue;
    const type = lossless ? "image/png" : "image/jpeg";
    return {
      width,
      height,
      drawn: { type, bytes: encoded, width: image.get_width(), height: image.get_height() },
    };
  }
}

/**
 * @param {photon.PhotonImage} image
 * @param {number} side
 */
function fitted(image, side) {
  const scale = side / Math.max(image.get_width(), image.get_height());
  if (scale >= 1) return image;
  /** @param {number} length */
  const scaled = (length) => Math.max(1, Math.round(length * scale));
  return photon.resize(
    image,
    scaled(image.get_width()),
    scaled(image.get_height()),
    photon.SamplingFilter.Triangle,
  );
}

/**
 * JPEG has no transparency, and would show it as black.
 * @param {photon.PhotonImage} image
 */
function onWhite(image) {
  const pixels = Buffer.from(image.get_raw_pixels());
  for (let at = 0; at < pixels.length; at += 4) {
    const alpha = pixels.readUInt8(at + 3);
    if (alpha === 255) continue;
    for (let i = at; i < at + 3; i++) pixels[i] = 255 - ((255 - pixels.readUInt8(i)) * alpha) / 255;
    pixels[at + 3] = 255;
  }
  return new photon.PhotonImage(pixels, image.get_width(), image.get_height());
}
