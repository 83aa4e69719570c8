// The inputs of the other tabs. Each one's `request` resolves to what the server needs, or to nothing to empty it.

class FileTab extends Tab {
  constructor(root, trigger) {
    super(root, trigger);
    takeFiles(this.find("[type=file]"), (files) => this.take(files), root);
  }

  choose = () => this.find("[type=file]").click();

  take([file]) {
    this.use(uploaded(file));
  }

  takeFrom(promise) {
    promise.then((file) => file && this.take([file]), (error) => this.warn(error.message));
  }
}

class PhotoTab extends FileTab {
  constructor(root, trigger) {
    super(root, trigger);
    this.source = exampleSource(this.find("[name=example]").value);
    document.addEventListener("paste", ({ clipboardData: { files } }) => files.length && root.offsetParent && this.take(files));
  }

  use(source) {
    this.source = source;
    this.find("[name=cropped]").checked = false;
    for (const button of this.root.querySelectorAll("[name=example]")) button.ariaPressed = button.value === source.path;
    this.cropped();
  }

  async request() {
    return { cropped: this.find("[name=cropped]").checked, files: [await this.source.path] };
  }

  cropped() {
    this.ask();
    handkb.tabs.hide?.restart();
  }

  example = ({ value }) => this.use(exampleSource(value));
  webcam = () => this.takeFrom(webcamPhoto());
  paste = () => this.takeFrom(clipboardPicture());
}

class VideoTab extends FileTab {
  slow = true;

  use(source) {
    this.source = source;
    this.find(".source").textContent = source?.name ?? "";
    this.ask();
  }

  async request() {
    return this.source && { files: [await this.source.path] };
  }

  record = () => this.takeFrom(webcamClip(+this.root.dataset.mostS));
  clear = () => this.use(null);
}

class ViewsTab extends FileTab {
  slow = true;
  sources = [];

  constructor(root, trigger) {
    super(root, trigger);
    takeFiles(this.find("[name=rigFile]"), ([file]) => this.useRig(uploaded(file)));
  }

  // A visitor's own views take the place of the example's.
  take(files) {
    const added = files.map((file) => ({ ...uploaded(file), url: URL.createObjectURL(file), film: file.type.startsWith("video/") }));
    this.use([...this.sources.filter((source) => !source.example), ...added]);
  }

  use(sources) {
    for (const old of this.sources) if (!sources.includes(old)) URL.revokeObjectURL(old.url);
    this.sources = sources;
    this.find(".thumbnails").replaceChildren(...sources.map((source, place) => {
      const item = this.find("template").content.firstElementChild.cloneNode(true);
      const picture = Object.assign(document.createElement(source.film ? "video" : "img"), { src: source.url, alt: "" });
      item.querySelector(".thumbnail").append(picture);
      item.querySelector(".number").textContent = place + 1;
      item.querySelector(".name").textContent = source.name;
      item.querySelector("[name=earlier]").disabled = place === 0;
      item.querySelector("[name=later]").disabled = place === sources.length - 1;
      for (const button of item.querySelectorAll("button")) button.value = place;
      return item;
    }));
    this.ask();
  }

  useRig(source) {
    this.cameras = source;
    Object.assign(this.find("[name=rig]"), { textContent: source ? `✓ ${source.name} · Remove` : "Load a rig", ariaPressed: !!source });
    this.find(".unit").hidden = !source;
    this.ask();
  }

  async request() {
    const length = this.find("[name=length]").value, unit = this.find("[name=unit]").value || null;
    const [rig, ...files] = await Promise.all([this.cameras, ...this.sources].map((source) => source?.path));
    return (rig || files.length) && { files, rig, unit, length_mm: length ? +length : null };
  }

  example({ value, dataset }) {
    const urls = dataset.urls.split(" ");
    this.use(value.split(" ").map((name, place) => ({ ...exampleSource(name), url: urls[place] })));
  }

  later = ({ value }) => this.use(this.sources.toSpliced(value, 2, this.sources[+value + 1], this.sources[value]));
  earlier = ({ value }) => this.later({ value: value - 1 });
  remove = ({ value }) => this.use(this.sources.toSpliced(value, 1));
  clear = () => this.use([]);
  rig = () => (this.cameras ? this.useRig(null) : this.find("[name=rigFile]").click());
  length = () => this.ask();
  unit = () => this.ask();
}

// Each answer asks for the next frame.
class LiveTab extends Tab {
  video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });

  async toggle(button) {
    if (this.video.srcObject) return this.left();
    button.disabled = true;
    try {
      await startWebcam(this.video, LIVE_PX);
      button.textContent = "Stop the webcam";
      this.root.offsetParent ? this.ask() : this.left();
    } catch (error) {
      this.fail(error.message);
    }
    button.disabled = false;
  }

  request() {
    return this.video.srcObject && { frame: snapshot(this.video).toDataURL("image/jpeg", 0.9).split(",")[1] };
  }

  answered({ frame }) {
    frame ? this.ask("none") : this.stop();
  }

  stop() {
    stopWebcam(this.video);
    this.find("[name=toggle]").textContent = "Start the webcam";
  }

  left() {
    this.show({ ticket: this.replace(), parts: {} });
  }
}

const exampleSource = (name) => ({ name: `${name}.jpg`, path: name, example: true });
const KINDS = { photo: PhotoTab, hide: HideTab, live: LiveTab, video: VideoTab, views: ViewsTab };

if (!window.handkb) {
  const start = (name, element, trigger) => (handkb.tabs[name] = new KINDS[name](element.querySelector("section"), trigger));
  window.handkb = { tabs: {}, start };
  document.addEventListener("change", ({ target }) => target.id === "checkpoint" && Object.values(handkb.tabs).forEach((tab) => tab.ask()));
}
