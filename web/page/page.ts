import { Hands, type TrackedHand } from "../src/index.js";
import { Orbit, Overlay } from "./views.js";

const DRAWN_PX = 1280;
const CAMERA_PROBLEMS: Record<string, string> = {
  NotAllowedError: "The camera was refused. Allow it in this site's settings, and press Start the camera",
  NotFoundError: "This device has no camera",
  NotReadableError: "The camera cannot be read; another program may be using it",
};

const element = <Kind extends HTMLElement>(id: string) => document.getElementById(id) as Kind;
const [frame, file] = [element<HTMLCanvasElement>("frame"), element<HTMLInputElement>("file")];
const video = Object.assign(document.createElement("video"), { muted: true, loop: true, playsInline: true });
const model = Hands.load(".");
let views: { overlay: Overlay; orbit: Orbit };
let source = new AbortController();
let facing = "user";

function say(problem?: unknown): void {
  const textContent = problem instanceof Error ? problem.message : String(problem ?? "");
  Object.assign(element("problem"), { textContent, hidden: !problem });
}

/** Stops the last source, and shows this one. */
async function use(start: (ended: AbortSignal) => Promise<void>): Promise<void> {
  source.abort();
  source = new AbortController();
  const { signal } = source;
  element("camera").textContent = "Start the camera";
  try {
    await model;
    say();
    if (!signal.aborted) await start(signal);
  } catch (problem) {
    if (signal.aborted) return;
    source.abort();
    element("camera").textContent = "Start the camera";
    element("status").textContent = "";
    say(problem);
  }
}

async function camera(ended: AbortSignal): Promise<void> {
  if (!navigator.mediaDevices) throw new Error("A browser gives its camera only to a page on https or on localhost.");
  element("status").textContent = "Asking for the camera…";
  const wanted = { video: { facingMode: facing, width: 640, height: 480 } };
  const stream = await navigator.mediaDevices.getUserMedia(wanted).catch(({ name, message }) => {
    throw new Error(
      `${CAMERA_PROBLEMS[name] ?? `The camera failed (${message})`}. You can open a photo or video instead.`,
    );
  });
  const [track] = stream.getVideoTracks();
  if (ended.aborted) return track.stop();
  ended.onabort = () => track.stop();
  track.onended = () => use(() => Promise.reject(new Error("The camera has stopped.")));
  const side = track.getSettings().facingMode;
  element("camera").textContent = side ? "Switch the camera" : "Restart the camera";
  video.srcObject = stream;
  await play(side !== "environment", ended);
}

async function open(chosen: File, ended: AbortSignal): Promise<void> {
  const unreadable = () =>
    Promise.reject(new Error(`${chosen.name} is not a photo or a video that this browser can read.`));
  if (chosen.type.startsWith("video/")) {
    Object.assign(video, { srcObject: null, src: URL.createObjectURL(chosen) });
    const { src } = video;
    ended.onabort = () => {
      video.pause();
      URL.revokeObjectURL(src);
    };
    await video.play().catch(unreadable);
    return video.videoWidth ? play(false, ended) : unreadable();
  }
  const photo = await createImageBitmap(chosen).catch(unreadable);
  const hands = await (await model).predict(photo);
  if (ended.aborted) return;
  show(
    photo,
    hands.map((hand, n) => ({ identity: n + 1, hand })),
    false,
  );
  element("status").textContent = chosen.name;
}

/** The frame that was read is the one that is shown, so a mesh never trails behind its hand. */
async function play(mirrored: boolean, ended: AbortSignal): Promise<void> {
  const [hands, nextFrame] = [await model, () => new Promise((resolve) => video.requestVideoFrameCallback(resolve))];
  const runtime =
    hands.backend === "webgpu" ? "WebGPU" : `WebAssembly, ${hands.threads} thread${hands.threads > 1 ? "s" : ""}`;
  let [fresh, meanMs] = [nextFrame(), 0];
  await Promise.all([video.play(), hands.reset()]);
  for (await fresh; !ended.aborted; await fresh) {
    fresh = nextFrame();
    const [start, picture] = [performance.now(), await createImageBitmap(video)];
    const tracked = await hands.track(picture);
    if (ended.aborted) return;
    meanMs += (meanMs ? 0.2 : 1) * (performance.now() - start - meanMs);
    show(picture, tracked, mirrored);
    element("status").textContent = `${meanMs.toFixed(0)} ms a frame on ${runtime}`;
  }
}

function show(picture: ImageBitmap, tracked: TrackedHand[], mirrored: boolean): void {
  const [{ width, height }, hands] = [picture, tracked.map(({ hand }) => hand)];
  const zoom = Math.min(DRAWN_PX / Math.max(width, height), 1);
  Object.assign(frame, { width: Math.round(zoom * width), height: Math.round(zoom * height) });
  frame.getContext("2d")?.drawImage(picture, 0, 0, frame.width, frame.height);
  picture.close();
  element("stage").classList.toggle("mirrored", mirrored);
  element("stage").style.setProperty("--shape", `${width} / ${height}`);
  views ??= { overlay: new Overlay(element("overlay")), orbit: new Orbit(element("orbit")) };
  views.overlay.show(hands, width, height, zoom);
  views.orbit.show(hands, mirrored);
  element("hands").replaceChildren(...(hands.length ? tracked.map(card) : ["No hand in sight."]));
  if (hands.some(({ calibrated }) => !calibrated)) element("scale").textContent = "Uncalibrated error radius, mm";
}

function card({ identity, hand }: TrackedHand): Node {
  const item = element<HTMLTemplateElement>("hand").content.cloneNode(true) as DocumentFragment;
  const [name, verdict, reason, pinch] = item.querySelectorAll("li > *");
  const [value, low, high] = Object.values(hand.pinchMm.index).map((mm) => mm.toFixed(0));
  name.textContent = `Hand ${identity}, ${hand.side}`;
  Object.assign(verdict, { textContent: hand.verdict, className: `verdict ${hand.verdict.split(" ")[0]}` });
  reason.textContent = `${hand.reason[0].toUpperCase()}${hand.reason.slice(1)}.`;
  pinch.textContent = `Thumb to index finger: ${value} mm (${low} to ${high}).`;
  return item;
}

element("camera").onclick = () => {
  if (element("camera").textContent?.startsWith("Switch")) facing = facing === "user" ? "environment" : "user";
  use(camera);
};
element("open").onclick = () => file.click();
file.onchange = () => {
  const chosen = file.files?.[0];
  file.value = "";
  if (chosen) use((ended) => open(chosen, ended));
};
model.then(({ colourScale }) => {
  element("bar").style.background = `linear-gradient(to right, ${colourScale.map(({ rgb }) => `rgb(${rgb})`)})`;
  const label = (textContent: string) => Object.assign(document.createElement("span"), { textContent });
  element("stops").append(
    ...colourScale.map(({ radiusMm }, n) => label(`${radiusMm}${colourScale[n + 1] ? "" : "+"}`)),
  );
  element("legend").hidden = false;
}, say);
use(camera);
