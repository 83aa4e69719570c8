/** The worker's side of `Hands`. It gets one call at a time. */
import { predict } from "./estimator.js";
import { C, load, type OnnxRuntime, T } from "./model.js";
import { type Picture, readPicture } from "./picture.js";
import { Tracker } from "./tracker.js";
import type { Camera, Options } from "./types.js";

let tracker: Tracker;

function reset(options = tracker.options): void {
  const [{ side, handLengthM: length, maxHands = 1, camera }, [least, most]] = [options, T.LENGTHS_M];
  if (![undefined, "left", "right"].includes(side))
    throw new RangeError(`side is "${side}"; expected "left" or "right"`);
  if (length !== undefined && !(length >= least && length <= most))
    throw new RangeError(`a hand length of ${length} m is outside ${least} to ${most} m; check its unit`);
  if (!(maxHands >= 1)) throw new RangeError(`maxHands must be at least 1, not ${maxHands}`);
  if (camera && ![Math.log(camera.fx), Math.log(camera.fy), camera.cx, camera.cy].every(Number.isFinite))
    throw new RangeError(`a camera needs finite fx, fy, cx and cy, and positive fx and fy: ${JSON.stringify(camera)}`);
  tracker = new Tracker(options);
}

function read(bitmap: ImageBitmap, { camera, mirrored = false }: Options): Picture {
  const { width, height } = bitmap;
  const fits = ({ fx, fy, cx, cy }: Camera) =>
    Math.max(fx, fy) >= C.MIN_FOCAL * Math.max(width, height) &&
    Math.max(Math.abs(cx / width - 0.5), Math.abs(cy / height - 0.5)) <= C.MAX_OFF_CENTRE;
  if (camera && !fits(camera))
    throw new RangeError(`the camera ${JSON.stringify(camera)} is not in the pixels of a ${width} x ${height} picture`);
  return readPicture(bitmap, mirrored);
}

const callsOn = (ort: OnnxRuntime) => ({
  load: load.bind(null, ort),
  reset,
  predict: (bitmap: ImageBitmap) => predict(read(bitmap, tracker.options), tracker.options),
  track: (bitmap: ImageBitmap, timeS: number) => tracker.update(read(bitmap, tracker.options), timeS),
});
export type Calls = ReturnType<typeof callsOn>;

export function serve(ort: OnnxRuntime): void {
  if (self.name !== "handkb") return; // This is one of ONNX Runtime's threads.
  self.onmessage = async ({ data: [name, ...values] }: MessageEvent<[keyof Calls, ...unknown[]]>) => {
    try {
      postMessage({ result: await Reflect.apply(callsOn(ort)[name], null, values) });
    } catch (error) {
      postMessage({ error });
    }
  };
}
