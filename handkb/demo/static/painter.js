// Hide a finger. A mouse or a pen drags a stroke. A finger on a screen taps one, so that a swipe still scrolls.

class HideTab extends Tab {
  strokes = [];
  number = 0;

  constructor(root, trigger) {
    super(root, trigger);
    this.find(".sheet").onpointerdown = (down) => this.paint(down);
    this.ask();
  }

  async request() {
    const photo = handkb.tabs.photo;
    this.find(".source").textContent = photo.source.name;
    return { ...(await photo.request()), hand: this.number, strokes: this.strokes };
  }

  paint(down) {
    const svg = down.target.closest("svg"), sheet = this.find(".sheet"), touch = down.pointerType === "touch";
    if (!svg || down.button) return;
    const toPhoto = svg.getScreenCTM().inverse(), points = [];
    const extend = (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toPhoto);
      points.push([Math.round(x), Math.round(y)]);
      if (!touch) this.answered(null, points);
    };
    extend(down);
    if (!touch) sheet.setPointerCapture(down.pointerId);
    sheet.onpointermove = touch ? null : extend;
    sheet.onpointerup = sheet.onpointercancel = ({ type }) => {
      sheet.onpointermove = sheet.onpointerup = sheet.onpointercancel = null;
      type === "pointerup" ? this.repaint([...this.strokes, points]) : this.answered();
    };
  }

  // Draws the strokes, and one that is not yet finished.
  answered(_, ...unfinished) {
    const lines = [...this.strokes, ...unfinished].map((points) => `<polyline points="${points[0]} ${points.join(" ")}"/>`);
    if (this.find(".sheet g")) this.find(".sheet g").innerHTML = lines.join("");
  }

  repaint(strokes) {
    this.strokes = strokes;
    this.answered();
    this.ask(this.root.dataset.stale ?? "paint");
  }

  restart(number = 0) {
    Object.assign(this, { strokes: [], number });
    this.ask();
  }

  finger = ({ value }) => this.root.dataset.stale === "all" || this.repaint([...this.strokes, JSON.parse(value)]);
  hand = ({ value }) => this.restart(+value);
  undo = () => this.repaint(this.strokes.slice(0, -1));
  clear = () => this.repaint([]);
}
