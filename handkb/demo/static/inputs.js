// Where files come from: a dialog, a drop, the clipboard and the webcam. A source is a name and a promise of a path.

const WEBCAM_PX = 1280, LIVE_PX = 640;

function uploaded(file) {
  const send = async () => {
    const { mostMb } = document.querySelector("[data-most-mb]").dataset, body = new FormData();
    if (file.size > mostMb * 2 ** 20) throw new Error(`${file.name}: the demo takes ${mostMb} MB at most; use handkb predict.`);
    body.append("files", file);
    const response = await fetch("gradio_api/upload", { method: "POST", body }).catch(() => null);
    if (!response?.ok) throw new Error(`${file.name}: the upload failed; please choose it again.`);
    return (await response.json())[0];
  };
  return { name: file.name, path: send() };
}

// Calls `take` with the files that are chosen, or dropped on `area`. The same file can be chosen twice.
function takeFiles(input, take, area) {
  input.onchange = () => {
    if (input.files.length) take([...input.files]);
    input.value = "";
  };
  area?.addEventListener("dragover", (event) => event.preventDefault());
  area?.addEventListener("drop", (event) => {
    event.preventDefault();
    if (event.dataTransfer.files.length) take([...event.dataTransfer.files]);
  });
}

async function clipboardPicture() {
  for (const item of (await navigator.clipboard?.read().catch(() => [])) ?? []) {
    const type = item.types.find((each) => each.startsWith("image/"));
    if (type) return new File([await item.getType(type)], `pasted.${type.slice(6)}`, { type });
  }
  throw new Error("The clipboard holds no picture, or the browser does not let this page read it. Try Ctrl+V.");
}

async function startWebcam(video, width) {
  if (!navigator.mediaDevices) throw new Error("A browser gives its webcam only to localhost, or over HTTPS.");
  video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { width, frameRate: 30 } }).catch((error) => {
    throw new Error(`The webcam cannot be opened (${error.message}). Allow it for this page, and try again.`);
  });
  await video.play();
}

function stopWebcam(video) {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
}

// As the webcam sees it: only the preview is a mirror, or left and right would change places.
function snapshot(video) {
  const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  return canvas;
}

// Resolves to the file that `capture` makes once the shutter is pressed, or to nothing if the dialog is closed first.
async function fromWebcam(title, capture) {
  const dialog = document.querySelector("#webcam"), video = dialog.querySelector("video");
  const [shutter, close] = dialog.querySelectorAll("button");
  try {
    await startWebcam(video, WEBCAM_PX);
    shutter.textContent = title;
    dialog.showModal();
    return await new Promise((resolve, reject) => {
      shutter.onclick = () => capture(video, shutter).then(resolve, reject);
      close.onclick = dialog.oncancel = () => resolve();
    });
  } finally {
    dialog.close();
    stopWebcam(video);
  }
}

function webcamPhoto() {
  return fromWebcam("Take the photo", async (video) => {
    return new File([await new Promise((resolve) => snapshot(video).toBlob(resolve))], "webcam.png");
  });
}

function webcamClip(mostS) {
  return fromWebcam("Start recording", async (video, shutter) => {
    const recorder = new MediaRecorder(video.srcObject), start = Date.now();
    const tick = () => {
      const seconds = Math.floor((Date.now() - start) / 1000);
      shutter.textContent = `Stop (${seconds} of ${mostS} s)`;
      if (seconds >= mostS - 1) recorder.stop();
    };
    const clock = setInterval(tick, 250);
    shutter.onclick = () => recorder.stop();
    recorder.start();
    const { data } = await new Promise((resolve) => (recorder.ondataavailable = resolve));
    clearInterval(clock);
    return new File([data], data.type.includes("mp4") ? "webcam.mp4" : "webcam.webm");
  });
}
