export type Side = "left" | "right";
export type Verdict = "reliable" | "uncertain" | "unlike the training data";

/** A value, with a 90 % interval. */
export type Interval = { value: number; low: number; high: number };

/** In pixels of the pictures as they are given. The top-left pixel's centre is (0, 0). */
export type Camera = { fx: number; fy: number; cx: number; cy: number };

/** Python's `Hand`. Metres are in the camera's frame: x right, y down, z forward. Arrays are flat, row after row. */
export interface Hand {
  /** The person's own. */
  side: Side;
  /** Confidence that this is a hand. */
  score: number;
  verdict: Verdict;
  reason: string;
  /** 21 x 3: the wrist, then thumb, index, middle, ring and little, each from base to tip. */
  jointsM: Float32Array;
  /** 21 x 2. */
  keypointsPx: Float32Array;
  /** 21 x 3, as MediaPipe's: x and y as shares of the picture, and z from the wrist's depth, on the scale of x. */
  landmarks: Float32Array;
  verticesM: Float32Array;
  faces: Uint16Array;
  /** sRGB from 0 to 1, of `vertexRadiusMm` on the `Hands.colourScale`. */
  vertexColours: Float32Array;
  /** 21 x 3 x 3, of each joint's error after similarity alignment. */
  jointCovarianceMm2: Float32Array;
  /** The distance within which the truth lies nine times in ten. */
  jointRadiusMm: Float32Array;
  vertexRadiusMm: Float32Array;
  depthRadiusMm: Float32Array;
  keypointRadiusPx: Float32Array;
  /** From the straight finger, by names such as `index_pip_flexion`. */
  anglesDeg: Record<string, Interval>;
  /** Its `flexion` and `deviation`; null where the forearm is not seen. */
  wristDeg: Record<string, Interval> | null;
  /** By finger, the gap from its skin to the thumb's. 0 is touching. */
  pinchMm: Record<string, Interval>;
  wristDepthM: Interval;
  epistemicMm: number;
  aleatoricMm: number;
  /** Only then do the bounds claim to hold 90 %. */
  calibrated: boolean;
  /** For each joint, the probability that it is covered, or outside the picture. */
  hidden: Float32Array;
  /** The probability that the hand is covered, cut off, blurred or lost in noise. */
  occlusion: number;
  /** 15 x 3: flexion, abduction and twist, in radians. */
  pose: Float32Array;
  shape: Float32Array;
  /** The mesh is the hand model's times this. It is 1 without `handLengthM`. */
  scale: number;
  /** 4 x 4, from the wrist's frame into the camera's. */
  cameraFromWrist: Float32Array;
  /** 16 x 3 x 3, of the right-hand model's bones. */
  boneRotations: Float32Array;
  camera: Camera;
}

/** Identities count from 1, in order of appearance. */
export type TrackedHand = { identity: number; hand: Hand };

export interface Options {
  /** Says which side every hand is. */
  side?: Side;
  /** Replaces the guess of a normal lens. */
  camera?: Camera;
  /** From the wrist to the tip of the straight middle finger. It fixes size and distance. */
  handLengthM?: number;
  /** The pixels are a mirror image, which a webcam's are not. Only `landmarks` is then of the picture as given. */
  mirrored?: boolean;
  /** How many hands `track` follows: 2 by default. */
  maxHands?: number;
  /** Whether `track` takes out jitter, as it does by default. */
  smooth?: boolean;
}

export interface Runtime {
  /** By default WebGPU if there is a real GPU, and otherwise WebAssembly. */
  backend?: "webgpu" | "wasm";
  /** Of WebAssembly: by default the cores, up to 4. A page that is not cross-origin isolated has only one. */
  threads?: number;
}
