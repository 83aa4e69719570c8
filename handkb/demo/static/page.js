// What Gradio does not do: painting on a photo, pasting one, and letting the page scroll past the 3D view.

function sendStrokes(painter) {
  const strokes = [...painter.querySelectorAll("polyline")].map((line) => [...line.points].map((p) => [p.x, p.y]));
  const box = document.querySelector("#strokes textarea, #strokes input");
  box.value = JSON.stringify(strokes);
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("pointerdown", (down) => {
  const svg = down.target.closest?.(".painter svg");
  if (!svg || down.button) return;
  down.preventDefault();
  const line = svg.querySelector("g").appendChild(document.createElementNS(svg.namespaceURI, "polyline"));
  const extend = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    line.setAttribute("points", `${line.getAttribute("points") ?? ""} ${Math.round(x)},${Math.round(y)}`);
  };
  extend(down);
  extend(down);
  svg.setPointerCapture(down.pointerId);
  svg.onpointermove = extend;
  svg.onpointerup = svg.onpointercancel = () => {
    svg.onpointermove = svg.onpointerup = svg.onpointercancel = null;
    sendStrokes(svg);
  };
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches?.(".painter button")) return;
  const painter = target.closest(".painter");
  [...painter.querySelectorAll("polyline")].slice(target.name === "undo" ? -1 : 0).forEach((line) => line.remove());
  sendStrokes(painter);
});

function usePhoto(file) {
  const input = document.querySelector("#photo input[type=file]"), transfer = new DataTransfer();
  transfer.items.add(file);
  input.files = transfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
}

document.addEventListener("paste", ({ clipboardData: { files } }) => {
  if (files.length && document.querySelector("#photo")?.offsetParent) usePhoto(files[0]);
});

// Resolves to whether the clipboard held a picture that the browser let us read.
window.pastePhoto = async () => {
  for (const item of (await navigator.clipboard?.read().catch(() => [])) ?? []) {
    const type = item.types.find((each) => each.startsWith("image/"));
    if (type) {
      usePhoto(new File([await item.getType(type)], `pasted.${type.slice(6)}`, { type }));
      return true;
    }
  }
  return false;
};

// On a phone the message and the result lie below the input.
window.reveal = (id) => {
  if (innerWidth < 700) setTimeout(() => document.getElementById(id).scrollIntoView({ behavior: "smooth" }), 200);
};

// The wheel scrolls the page. With Ctrl, as in a pinch on a touchpad, it zooms the 3D view.
const scrollPast = (event) => event.target.closest?.("#view, #fused-view") && !event.ctrlKey && event.stopPropagation();
document.addEventListener("wheel", scrollPast, true);
