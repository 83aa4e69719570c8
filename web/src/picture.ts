/** From a bitmap to the pixels that the networks read. The sums are whole numbers, as in `handkb/imaging`. */
import { type Crop, clip, range } from "./crop.js";
import { C, T } from "./model.js";

/** A word holds a pixel, with red in its lowest byte. One sum does the work of red and blue. */
export type Picture = { words: Uint32Array; width: number; height: number };

const canvas = new OffscreenCanvas(1, 1);
const context = canvas.getContext("2d", { willReadFrequently: true }) as OffscreenCanvasRenderingContext2D;

/** What is transparent becomes white, and a dark picture brighter. */
export function readPicture(bitmap: ImageBitmap, mirrored: boolean): Picture {
  const { width, height } = bitmap;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  Object.assign(context, { fillStyle: "white", filter: "none" }).setTransform(mirrored ? -1 : 1, 0, 0, 1, 0, 0);
  context.fillRect(mirrored ? -width : 0, 0, width, height);
  context.drawImage(bitmap, mirrored ? -width : 0, 0);
  bitmap.close();
  let pixels = context.getImageData(0, 0, width, height);
  const [{ data }, counts] = [pixels, new Uint32Array(256)];
  if (!data[3]) throw new RangeError(`a picture of ${width} x ${height} is too large for this browser`);
  const step = Math.max(Math.floor(Math.max(width, height) / C.SAMPLES_A_SIDE), 1);
  for (let y = 0; y < height; y += step)
    for (let x = 0; x < width; x += step) for (let c = 0; c < 3; c++) counts[data[4 * (y * width + x) + c]]++;
  let level = 256;
  for (let brighter = C.BRIGHT_SHARE * counts.reduce((a, b) => a + b); brighter > 0; ) brighter -= counts[--level];
  if (level < C.WHITE) {
    const gain = Math.min(C.WHITE / Math.max(level, 1), C.MAX_GAIN);
    for (let n = 0; n < data.length; n++) data[n] *= gain;
    context.putImageData(pixels, 0, 0);
    Object.assign(context, { filter: `blur(${C.BLUR_PX * gain}px)` }).resetTransform();
    context.drawImage(canvas, 0, 0);
    pixels = context.getImageData(0, 0, width, height);
  }
  return { words: new Uint32Array(pixels.data.buffer), width, height };
}

/** The middle `width` x `height` pixels of the crop at `size` a side, as three planes from 0 to 1. */
export function cut(whole: Picture, crop: Crop, size: number, width = size, height = size): Float32Array {
  const factor = Math.max(Math.floor(Math.min(crop.size / size, whole.width, whole.height)), 1);
  const [part, corner] = factor > 1 ? reduced(whole, crop, factor) : [whole, [0, 0]];
  const [a, b, c, d] = crop.axes.map((value) => (256 * value * crop.size) / size / factor);
  const origin = crop.toPhoto([(1 - width) / size, (1 - height) / size]);
  const [left, top] = origin.map((value, axis) => 256 * ((value - corner[axis] + 0.5) / factor - 0.5) + 0.5);
  const [area, { border }] = [width * height, crop];
  const [planes, weights] = [new Float32Array(3 * area), new Int32Array(4)];
  for (let row = 0, n = 0; row < height; row++)
    for (let column = 0; column < width; column++, n++) {
      const x = position(left + a * column, b * row, part.width, border);
      const y = position(top + c * column, d * row, part.height, border);
      weights[3] = ((x & 255) * (y & 255) + 128) >> 8;
      weights[2] = (y & 255) - weights[3];
      weights[1] = (x & 255) - weights[3];
      weights[0] = 256 - (y & 255) - weights[1];
      let redBlue = 0x800080;
      let green = 0x8000;
      for (let tap = 0; tap < 4; tap++) {
        const u = (x >> 8) + (tap & 1);
        const v = (y >> 8) + (tap >> 1);
        const word = u < 0 || v < 0 || u >= part.width || v >= part.height ? 0 : part.words[v * part.width + u];
        redBlue = (redBlue + Math.imul(word & 0xff00ff, weights[tap])) | 0;
        green += (word & 0xff00) * weights[tap];
      }
      planes[n] = ((redBlue >> 8) & 255) * (1 / 255);
      planes[area + n] = (green >> 16) * (1 / 255);
      planes[2 * area + n] = (redBlue >>> 24) * (1 / 255);
    }
  if (!crop.tinted) return planes;
  const brightest = (n: number) => Math.max(planes[n], planes[area + n], planes[2 * area + n]);
  return planes.map((_, n) => Math.round(255 * brightest(n % area) * T.SKIN_RGB[Math.floor(n / area)]) / 255);
}

/** One coordinate of a sample, in 256ths of a pixel. */
function position(across: number, down: number, extent: number, border: Crop["border"]): number {
  let at = Math.fround(Math.fround(across) + Math.fround(down));
  if (border === "reflected")
    at = Math.abs(((Math.abs(at + 127.5) + 256 * extent) % (512 * extent)) - 256 * extent) - 127.5;
  return Math.floor(border === "black" ? at : clip(at, 0, 256 * (extent - 1))) | 0;
}

/** The part under the crop, averaged in blocks of `factor`, and its top-left pixel. */
function reduced(whole: Picture, crop: Crop, factor: number): [Picture, number[]] {
  const reach = ((Math.abs(crop.axes[0]) + Math.abs(crop.axes[1])) * crop.size) / 2 + factor;
  const [[left, width], [top, height]] = [whole.width, whole.height].map((extent, axis) => {
    const low = Math.floor(clip(crop.centre[axis] - reach, 0, extent - factor));
    return [low, Math.max(Math.floor((Math.min(crop.centre[axis] + reach, extent) - low) / factor), 1)];
  });
  // Of a large block, two by two bilinear samples are enough.
  const all = factor > 4 ? range(8).map((n) => ((n < 4 ? factor - 2 : 3 * factor - 6) + n) >> 2) : range(factor);
  const taps = [...new Set(all)].map((at) => [at, all.filter((other) => other === at).length]);
  const offsets = Int32Array.from(taps.flatMap(([y]) => taps.map(([x]) => y * whole.width + x)));
  const weights = Int32Array.from(taps.flatMap(([, y]) => taps.map(([, x]) => x * y)));
  const [count, words] = [all.length ** 2, new Uint32Array(width * height)];
  for (let n = 0; n < words.length; n++) {
    const start = (top + factor * Math.floor(n / width)) * whole.width + left + factor * (n % width);
    let redBlue = 0x10001 * (count >> 1);
    let green = count >> 1;
    for (let tap = 0; tap < offsets.length; tap++) {
      redBlue += weights[tap] * (whole.words[start + offsets[tap]] & 0xff00ff);
      green += weights[tap] * ((whole.words[start + offsets[tap]] >> 8) & 255);
    }
    words[n] = ((redBlue & 0xffff) / count) | ((green / count) << 8) | (((redBlue >> 16) / count) << 16);
  }
  return [{ words, width, height }, [left, top]];
}
