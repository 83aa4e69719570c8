/** The files of `handkb export --web`: the graphs, and the constants of the Python package. */
import type { InferenceSession } from "onnxruntime-web";

type Lists = "SKIN_RGB" | "PALM_AND_FIRST_JOINTS" | "PALM" | "STRIDES" | "SIZES" | "GAPS_M" | "LENGTHS_M" | "STOPS_MM";
type Constants = { [name: Uppercase<string>]: number };
type Tables = Record<Lists, number[]> &
  Record<"ANGLES" | "FINGERS" | "DIGITS" | "WRIST_ANGLES", string[]> &
  Record<"STROKES" | "COLOURS", number[][]> & { SIDE_IN_DOUBT: string; FOCAL_SIGMAS: Record<string, number> };
type About = Record<"format" | "shape_values", number> &
  Record<"refine" | "calibrated", boolean> &
  Record<"reliable_mm" | "usual_mm", number | null> & { graphs: Record<string, string>; faces: number[] };
export type OnnxRuntime = typeof import("onnxruntime-web");
export type Arrays = Record<string, Float32Array>;
export type Inputs = Record<string, Float32Array | number[]>;

const FORMAT = 1;
const CONVOLUTIONAL = ["palms", "framer", "heads"]; // The others are many small steps, at which a GPU is slow.

/** A worker holds one model. `load` fills these. */
export const C = {} as Constants;
export const T = C as unknown as Tables;
export const about = {} as About;
const sessions: Record<string, InferenceSession> = {};
let ort: OnnxRuntime;

export async function load(runtime: OnnxRuntime, folder: string, backend: string, threads: number) {
  ort = runtime;
  ort.env.wasm.numThreads = threads;
  const { constants, ...index } = await download(new URL("handkb.json", folder), (file) => file.json());
  if (index.format !== FORMAT) throw new Error(`${folder} is of another version of handkb; export it again`);
  Object.assign(C, constants);
  Object.assign(about, index);
  const unzipped = (file: Response) => new Response(file.body?.pipeThrough(new DecompressionStream("gzip")));
  const files = Object.values(about.graphs).map((name) => new URL(name, folder));
  const contents = await Promise.all(files.map((url) => download(url, (file) => unzipped(file).arrayBuffer())));
  for (const [n, name] of Object.keys(about.graphs).entries()) {
    const executionProviders = [CONVOLUTIONAL.includes(name) ? backend : "wasm"];
    sessions[name] = await ort.InferenceSession.create(contents[n], { executionProviders, logSeverityLevel: 3 });
  }
  return T.STOPS_MM.map((radiusMm, n) => ({ radiusMm, rgb: T.COLOURS[n] }));
}

async function download<Content>(url: URL, read: (file: Response) => Promise<Content>): Promise<Content> {
  let cause = "it cannot be fetched";
  try {
    const file = await fetch(url, { cache: url.pathname.endsWith(".json") ? "no-cache" : "default" });
    cause = file.ok ? "it is damaged, or the server sent another file" : `the server answers ${file.status}`;
    if (file.ok) return await read(file);
  } catch {}
  throw new Error(`Cannot load the model file ${url}: ${cause}. "handkb export --web DIR" writes the model's files.`);
}

/** A graph takes the inputs that it names. A network takes its picture as `planes`, of these `dims` if any will do. */
export async function run(graph: string, inputs: Inputs, dims?: number[]): Promise<Arrays> {
  const feeds = sessions[graph].inputMetadata.map((input) => {
    const shape = dims ?? (input as InferenceSession.TensorValueMetadata).shape;
    return [input.name, new ort.Tensor("float32", inputs[input.name] ?? inputs.planes, shape as number[])];
  });
  const outputs = Object.entries(await sessions[graph].run(Object.fromEntries(feeds)));
  return Object.fromEntries(outputs.map(([name, { data }]) => [name.replace(/_$/, ""), data as Float32Array]));
}
