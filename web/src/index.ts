import type { Hand, Options, Runtime, TrackedHand } from "./types.js";
import type { Calls } from "./worker.js";

export type { Camera, Hand, Interval, Options, Runtime, Side, TrackedHand, Verdict } from "./types.js";

/** Finds hands in pictures, and follows them through video, in a worker. Calls are answered in their order. */
export class Hands {
  /** The stops of the colours of `Hand.vertexColours`, from 0 to 255, for a legend. */
  colourScale: { radiusMm: number; rgb: number[] }[] = [];
  #worker: Worker;
  #queue: Promise<unknown> = Promise.resolve();
  #nowS = 0;
  #ended?: Error;
  #reject?: (error: Error) => void;

  private constructor(
    readonly backend: "webgpu" | "wasm",
    readonly threads: number,
  ) {
    if (backend === "wasm")
      this.#worker = new Worker(new URL("./wasm.js", import.meta.url), { type: "module", name: "handkb" });
    else this.#worker = new Worker(new URL("./webgpu.js", import.meta.url), { type: "module", name: "handkb" });
    this.#worker.onerror = ({ message }) => this.#end(`handkb's worker failed: ${message ?? "it cannot be loaded"}`);
  }

  /** `folder` is the address of what `handkb export --web` wrote. */
  static async load(folder: string | URL, { backend, threads, ...options }: Options & Runtime = {}): Promise<Hands> {
    const address = new URL(folder, location.href);
    address.pathname = address.pathname.replace(/\/?$/, "/");
    threads = crossOriginIsolated ? (threads ?? Math.min(navigator.hardwareConcurrency, 4)) : 1;
    const hands = new Hands(await chosen(backend), threads);
    try {
      hands.colourScale = await hands.#call("load", address.href, hands.backend, threads);
      await hands.reset(options);
    } catch (error) {
      hands.close();
      if (!backend && hands.backend === "webgpu") return Hands.load(folder, { ...options, threads, backend: "wasm" });
      throw error;
    }
    return hands;
  }

  /** The hands of a photo, best first: an image, a video's current frame, a canvas, a file or `ImageData`. */
  async predict(picture: ImageBitmapSource): Promise<Hand[]> {
    return this.#call("predict", snapshot(picture));
  }

  /** The hands of a video's next frame. `timeS` is in seconds, and by default the present. */
  async track(frame: ImageBitmapSource, { timeS }: { timeS?: number } = {}): Promise<TrackedHand[]> {
    this.#nowS = Math.max(performance.now() / 1000, this.#nowS + 1e-6); // A browser's clock is coarse.
    return this.#call("track", snapshot(frame), timeS ?? this.#nowS);
  }

  /** Forgets the tracked hands, as for another video. `options` replace all earlier ones. */
  reset(options?: Options): Promise<void> {
    return this.#call("reset", options);
  }

  /** Ends the worker, and frees its memory. */
  close(): void {
    this.#end("These Hands have been closed");
  }

  #end(why: string): void {
    this.#worker.terminate();
    this.#ended ??= new Error(why);
    this.#reject?.(this.#ended);
  }

  #call<Name extends keyof Calls>(name: Name, ...values: unknown[]): Promise<Awaited<ReturnType<Calls[Name]>>> {
    const answer = Promise.all([this.#queue, ...values]).then(([, ...ready]) => {
      if (this.#ended) throw this.#ended;
      return new Promise<Awaited<ReturnType<Calls[Name]>>>((resolve, reject) => {
        this.#reject = reject;
        this.#worker.onmessage = ({ data }) => ("error" in data ? reject(data.error) : resolve(data.result));
        this.#worker.postMessage([name, ...ready], ready[0] instanceof ImageBitmap ? [ready[0]] : []);
      });
    });
    this.#queue = Promise.allSettled([this.#queue, answer]).then(() => {});
    return answer;
  }
}

async function chosen(backend: Runtime["backend"]): Promise<Hands["backend"]> {
  if (backend === "wasm") return backend;
  if (backend && backend !== "webgpu") throw new RangeError(`backend is "${backend}"; expected "webgpu" or "wasm"`);
  const adapter = await navigator.gpu?.requestAdapter();
  if (backend && !adapter) throw new Error("This browser has no WebGPU; leave out the backend");
  return backend ?? (adapter && !adapter.info?.isFallbackAdapter ? "webgpu" : "wasm");
}

async function snapshot(source: ImageBitmapSource): Promise<ImageBitmap> {
  try {
    if (source instanceof HTMLImageElement && !source.complete) await source.decode();
    return await createImageBitmap(source);
  } catch (cause) {
    throw new Error("Cannot read the picture: it is no image, is damaged, or is a video with no frame yet", { cause });
  }
}
