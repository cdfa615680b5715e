import { expect, test } from "vitest";
import { isImage, showImage } from "../../src/tools/image.js";
import { decoded, picture } from "./pictures.js";

const red = picture(30, 20);
// One red pixel: the header, a palette of two colours, and one frame.
const gif = Buffer.from(
  "474946383961" + "01000100800000" + "c80000000000" + "2c000000000100010000" + "02024401003b",
  "hex",
);

test.each([
  ["PNG", red.png(), 30, 20],
  ["JPEG", red.jpeg(), 30, 20],
  ["WebP", red.webp(), 30, 20],
  ["GIF", gif, 1, 1],
])("a %s is known by its bytes, and shown as it is", async (_, bytes, width, height) => {
  expect(isImage(bytes)).toBe(true);
  const { text, image } = await showImage(bytes, "a");
  expect(text).toBe(`[An image of ${width}×${height} pixels]`);
  const shown = decoded(image!.base64);
  expect(shown).toMatchObject({ width, height });
  expect(shown.pixels[0]).toBeCloseTo(200, -1);
});

test("text that begins like an image is text", () => {
  expect(isImage(Buffer.from("GIF89a is a format\n"))).toBe(false);
});

test("an image that is too wide for the service is scaled down", async () => {
  const { text, image } = await showImage(picture(9000, 2).png(), "a");
  expect(text).toBe("[An image of 9000×2 pixels, shown at 1568×1]");
  expect(decoded(image!.base64)).toMatchObject({ width: 1568, height: 1 });
});

test("an image that is too heavy becomes a JPEG of at most 1 MB, on white", async () => {
  const { image } = await showImage(picture(1200, 1200, "noise").png(), "a");
  expect(image!.media_type).toBe("image/jpeg");
  expect(image!.base64.length).toBeLessThanOrEqual(1e6);
  const { pixels } = decoded(image!.base64);
  const reds = pixels.filter((_, at) => at % 4 === 0);
  expect(reds.reduce((sum, value) => sum + value, 0) / reds.length).toBeGreaterThan(180);
});

test("an image that claims too many pixels is refused before it is decoded", async () => {
  const bomb = red.png();
  bomb.writeUInt32BE(60_000, 16);
  bomb.writeUInt32BE(60_000, 20);
  await expect(showImage(bomb, "a.png")).rejects.toThrow("a.png is 60000×60000 pixels, over 25 million");
});

test.each([
  ["cut short", red.png().subarray(0, 60)],
  ["garbled", red.png().fill(7, 45, 55)],
  ["only a signature", red.jpeg().subarray(0, 3)],
])("an image that is %s is refused, and the next one is shown", async (_, bytes) => {
  await expect(showImage(bytes, "a.png")).rejects.toThrow("a.png is damaged");
  expect((await showImage(red.png(), "b.png")).image).toBeDefined();
});
