/** What the landmark network made of one crop, as in `handkb/detect/detection.py`. */
import { apart, Crop, clip, distance, mean, type Point, range } from "./crop.js";
import { C, run, T } from "./model.js";
import { cut, type Picture } from "./picture.js";
import type { Side } from "./types.js";

export interface Detection {
  crop: Crop;
  /** The crop that its keypoints ask for, not mirrored. */
  upright: Crop;
  keypoints: Point[];
  presence: number;
  right: number;
  occluded: number;
  crowded: number;
  hidden: number[];
  showsWrist: boolean;
  /** For the pose graph: the network's map, its log odds of a hand, and each keypoint in the crop. */
  cues: { encoded: Float32Array; odds: number[]; seen: number[] };
  /** The reading of the mirrored crop, which is taken when there is a doubt. */
  mirror?: Detection;
  secondOdds?: number;
}

export const probability = (odds: number) => 1 / (1 + Math.exp(-odds));
export const logOdds = (p: number) => -Math.log(1 / clip(p, C.LEAST_PROBABILITY, 1 - C.LEAST_PROBABILITY) - 1);
export const chooseSide = (odds: number, known?: Side): Side => known ?? (odds >= 0 ? "right" : "left");
export const readAs = (seen: Detection, side: Side) => (seen.crop.mirrored === (side === "left") ? seen : seen.mirror);

/** One pass of the landmark network and our heads. */
export async function look(picture: Picture, crop: Crop): Promise<Detection> {
  const { keypoints: raw, world, encoded, odds } = await run("heads", { planes: cut(picture, crop, C.CROP_SIZE) });
  const [, presence, right, occluded, crowded, ...hidden] = Array.from(odds, probability);
  const points = range(21).map((n) => [0, 1].map((axis) => (2 * raw[3 * n + axis]) / C.CROP_SIZE - 1) as Point);
  const centred = (values: Float32Array, axis: number) => {
    const column = values.filter((_, n) => n % 3 === axis);
    const middle = mean(column);
    return column.map((value) => value - middle);
  };
  const [size, worldSize] = [raw, world].map((values) => Math.hypot(...centred(values, 0), ...centred(values, 1)));
  const depths = centred(world, 2).map((depth) => (2 * depth * size) / (worldSize + 1e-9) / C.CROP_SIZE);
  const cues = { encoded, odds: [odds[0]], seen: points.flatMap((point, n) => [...point, depths[n], hidden[n]]) };
  const keypoints = points.map((point) => crop.toPhoto(point));
  const [[x, y], upright] = [keypoints[0], Crop.around(keypoints).with({ tinted: crop.tinted })];
  const showsWrist = x >= 0 && y >= 0 && x < picture.width && y < picture.height;
  const doubts = { presence, right: crop.mirrored ? 1 - right : right, occluded, crowded, hidden };
  return { crop, upright, keypoints, showsWrist, cues, ...doubts };
}

/** The log odds of a right hand: the mean of the landmark network's, both ways round, and a second opinion. */
export function rightOdds({ right, mirror, secondOdds }: Detection): number {
  const own = (logOdds(right) + logOdds(mirror?.right ?? right)) / 2;
  return (own + (secondOdds ?? own)) / 2;
}

export function uprightAs(seen: Detection, known?: Side): Crop {
  return seen.upright.with({ mirrored: chooseSide(rightOdds(seen), known) === "left" });
}

export function isFramed({ crop, upright }: Detection): boolean {
  const [turn, zoom] = [Math.acos(Math.cos(upright.angle - crop.angle)), Math.log(upright.size / crop.size)];
  return turn <= C.MAX_TURN_RAD && Math.abs(zoom) <= C.MAX_ZOOM && crop.offCentre(upright.centre) <= C.MAX_SHIFT;
}

export function quality({ presence, right }: Detection, known?: Side): number {
  const agreement = known ? (known === "right" ? right : 1 - right) : 1;
  return presence * (C.WRONG_SIDE_QUALITY + (1 - C.WRONG_SIDE_QUALITY) * agreement);
}

export function isSameHand(one: Detection, other: Detection): boolean {
  return apart(one.keypoints, other.keypoints) < C.SAME_KEYPOINTS * Math.max(one.upright.size, other.upright.size);
}

export function isSameCrop(one: Crop, other: Crop): boolean {
  return apart(one.ends(), other.ends()) <= C.SAME_HAND * Math.max(one.size, other.size);
}

/** Whether another of these hands lies on this one, or the heads say so. */
export function isCrowded(one: Detection, all: Detection[], reading: Detection): boolean {
  const near = all.filter(
    ({ upright }) => distance(upright.centre, one.upright.centre) < (upright.size + one.upright.size) / 2,
  );
  if (near.length < 2 || reading.crowded > C.CROWDED) return reading.crowded > C.CROWDED;
  const cells = range(C.CELLS).flatMap((y) => range(C.CELLS).map((x): Point => [x, y]));
  const own = cells.filter(silhouette(one, one.upright));
  return near.some(
    (other) => other !== one && own.filter(silhouette(other, one.upright)).length > C.OVERLAP * own.length,
  );
}

/** Whether a cell of the crop lies on the hand's palm or fingers. */
function silhouette({ keypoints, upright }: Detection, crop: Crop): (cell: Point) => boolean {
  const points = keypoints.map((point) => crop.fromPhoto(point).map((value) => ((value + 1) * C.CELLS) / 2));
  const radius = (C.FINGER_WIDTH * C.CELLS * upright.size) / crop.size / 2 + 0.5;
  const strokes = T.STROKES.map(([a, b]) => [...points[a], points[b][0] - points[a][0], points[b][1] - points[a][1]]);
  return ([x, y]) =>
    strokes.some(([x0, y0, dx, dy]) => {
      const along = clip(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy + 1e-9), 0, 1);
      return (x0 + along * dx - x) ** 2 + (y0 + along * dy - y) ** 2 <= radius ** 2;
    });
}
