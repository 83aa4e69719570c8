/** A hand's way from its detection, as in `handkb/estimate`. The graphs do the sums, and hand on arrays by name. */
import { mean, range } from "./crop.js";
import { chooseSide, type Detection, isCrowded, logOdds, look, readAs, rightOdds } from "./detection.js";
import { Detector } from "./detector.js";
import { type Arrays, about, C, type Inputs, run, T } from "./model.js";
import type { Picture } from "./picture.js";
import type { Camera, Hand, Interval, Options, Side } from "./types.js";

/** A detection as one side, and the ensemble's answer for that. */
export type Reading = { side: Side; score: number; seen: Detection; crowded: boolean; answer: Arrays };

export async function predict(picture: Picture, options: Options): Promise<Hand[]> {
  const [found, readings, hands] = [await new Detector(picture, options.side).findAll(), [] as Reading[], [] as Hand[]];
  for (const each of found)
    readings.push(await regress(picture, each, chooseSide(rightOdds(each), options.side), found));
  const camera = options.camera ?? guessedCamera(picture, readings);
  for (const [n, reading] of readings.entries()) {
    const sideInDoubt = !options.side && Math.abs(rightOdds(found[n])) < C.TRUSTED_ODDS;
    hands.push(await finish(await posterior(reading, picture, camera), reading, sideInDoubt, camera, options));
  }
  return hands;
}

export async function regress(picture: Picture, found: Detection, side: Side, all: Detection[]): Promise<Reading> {
  const seen = readAs(found, side) ?? (await look(picture, found.crop.flipped()));
  const odds = [found.presence, side === "right" ? seen.right : 1 - seen.right, seen.occluded].map(logOdds);
  const answer = await run("pose", { ...seen.cues, odds: [...seen.cues.odds, ...odds] });
  answer.shape = answer.shape.slice(0, about.shape_values);
  return { side, score: found.presence, seen, crowded: isCrowded(found, all, seen), answer };
}

/** A normal lens, made longer if it would put the largest hand very near. */
export function guessedCamera({ width, height }: Picture, readings: Reading[]): Camera {
  const pixelsPerMetre = readings.map(({ answer, seen }) => (mean(answer.member_scales) * seen.crop.size) / 2);
  const focal = Math.max(Math.hypot(width, height), C.GUESSED_MIN_DISTANCE_M * Math.max(...pixelsPerMetre));
  return { fx: focal, fy: focal, cx: (width - 1) / 2, cy: (height - 1) / 2 };
}

/** The arrays, with the outputs of these graphs, run one after another. */
export async function through(arrays: Inputs, ...graphs: string[]): Promise<Inputs> {
  for (const graph of graphs) arrays = { ...arrays, ...(await run(graph, arrays)) };
  return arrays;
}

/** Before the camera, with its pinches closed and no digit inside another. */
export async function posterior({ seen, answer }: Reading, picture: Picture, camera: Camera): Promise<Inputs> {
  const crop = [...seen.crop.centre, seen.crop.size, ...seen.crop.axes];
  const lens = { camera: [camera.fx, camera.fy, camera.cx, camera.cy], size_px: [picture.width, picture.height] };
  let hand = await through({ ...answer, ...lens, crop, hidden: seen.hidden, depth_move: [0] }, "skeleton", "posterior");
  if (!about.refine) return hand;
  for (let n = 0; n < C.TOUCHING_STEPS && hand.touches.includes(1); n++)
    hand = await through(hand, "contact", "skeleton");
  for (let n = 0; n < C.SEPARATING_STEPS && hand.overlap_m[0] > C.OVERLAP_M; n++)
    hand = await through({ ...hand, touches: [0, 0, 0, 0] }, "contact", "skeleton");
  return hand;
}

export async function finish(hand: Inputs, reading: Reading, sideInDoubt: boolean, camera: Camera, options: Options) {
  const { side, score, seen } = reading;
  const occlusion = Math.max(seen.occluded, ...hand.hidden);
  const focalSigma = T.FOCAL_SIGMAS[options.camera ? "given" : "guess"];
  const given = { occlusion: [occlusion], length_m: [options.handLengthM ?? 0], focal_sigma: [focalSigma] };
  const out = (await through({ ...hand, ...given }, "finish")) as Arrays;
  const interval = ([value, low, high]: Float32Array): Interval => ({ value, low, high });
  const named = (names: string[], values: Float32Array) =>
    Object.fromEntries(names.map((name, n) => [name, interval(values.subarray(3 * n, 3 * n + 3))]));
  const faces = Uint16Array.from(about.faces);
  return {
    ...{ side, score, occlusion, camera, calibrated: about.calibrated, ...judge(out, reading, sideInDoubt) },
    ...{ jointsM: out.joints_m, keypointsPx: out.keypoints_px, verticesM: out.vertices_m, hidden: out.hidden },
    ...{ pose: out.pose, shape: out.shape, scale: out.scale[0], boneRotations: out.bone_rotations },
    ...{ jointCovarianceMm2: out.joint_covariance_mm2, jointRadiusMm: out.joint_radius_mm },
    ...{ vertexRadiusMm: out.vertex_radius_mm, vertexColours: out.vertex_colours },
    ...{ depthRadiusMm: out.depth_radius_mm, keypointRadiusPx: out.keypoint_radius_px },
    ...{ epistemicMm: out.epistemic_mm[0], aleatoricMm: out.aleatoric_mm[0], wristDepthM: interval(out.wrist_depth_m) },
    landmarks: out.landmarks.map((value, n) => (options.mirrored && n % 3 === 0 ? 1 - value : value)),
    faces: side === "left" ? faces.map((_, n) => faces[n + 2 - 2 * (n % 3)]) : faces,
    cameraFromWrist: out.placement.map((value, n) => (side === "left" && n % 4 === 0 ? -value : value)),
    anglesDeg: named(T.ANGLES, out.angles_deg),
    wristDeg: out.forearm_sigma[0] > C.VAGUE_RAD ? null : named(T.WRIST_ANGLES, out.wrist_deg),
    pinchMm: named(T.FINGERS.slice(1), out.pinch_mm),
  } satisfies Hand;
}

function judge(out: Arrays, { score, crowded }: Reading, sideInDoubt: boolean): Pick<Hand, "verdict" | "reason"> {
  const [unlike, apartMm] = ["unlike the training data" as const, out.epistemic_mm[0] / out.scale[0]];
  if (score < C.MIN_SCORE) return { verdict: unlike, reason: "this does not look like a hand" };
  if (about.usual_mm && apartMm > about.usual_mm) {
    const apart = `${apartMm.toFixed(1)} mm, where at most ${about.usual_mm.toFixed(1)} mm is usual`;
    return { verdict: unlike, reason: `the ensemble disagrees by ${apart}` };
  }
  const reasons = [...(sideInDoubt ? [T.SIDE_IN_DOUBT] : []), ...(crowded ? ["another hand overlaps it"] : [])];
  const covered = T.DIGITS.filter((_, n) => out.hidden[4 * n + 4] > C.HIDDEN);
  if (mean(T.PALM.map((n) => out.hidden[n])) > C.HIDDEN) covered.push("palm");
  if (covered.length)
    reasons.push(`the ${new Intl.ListFormat("en-GB").format(covered)} ${covered[1] ? "are" : "is"} hidden`);
  const [meanMm, tipsMm] = [mean(out.joint_radius_mm), range(5).map((n) => out.joint_radius_mm[4 * n + 4])];
  const within = `its joints are within ${meanMm.toFixed(0)} mm on average`;
  const least = T.DIGITS[tipsMm.indexOf(Math.max(...tipsMm))];
  if (!about.calibrated) reasons.push("the checkpoint has not been calibrated");
  else if (!about.reliable_mm)
    reasons.push(`${within}, but the checkpoint's calibration could promise no such hand to be reliable`);
  else if (meanMm > about.reliable_mm) reasons.push(`${within}, and the ${least} is the least sure`);
  return { verdict: reasons.length ? "uncertain" : "reliable", reason: reasons.join("; ") || within };
}
