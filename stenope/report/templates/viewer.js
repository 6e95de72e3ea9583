// The result viewer, for the console and for the reports. Every name goes in as text.
//
// A source has:
//   subject   what its views are, such as "Camera"
//   instants  [{name, views}]
//   first     the view to begin with
//   load({view, instant, layer, box})  a promise of what Layers.shown returns
//   values({view, instant, x, y})      a promise of what Layers.values_at returns. A source
//                                      without it has no finer pictures to load either.

class ResultViewer {
  static MOST_ZOOM = 64;
  static SETTLE_MS = 120;

  constructor(root) {
    const make = (tag, properties, ...children) => {
      const node = Object.assign(document.createElement(tag), properties);
      node.append(...children);
      return node;
    };
    const button = (text, ariaLabel, onclick) => make("button", { type: "button", ariaLabel, onclick }, text);
    Object.assign(this, { root, make, layer: "Denoised", turn: 0, probeTurn: 0 });
    this.view = make("select", { onchange: () => this.load() });
    this.instant = make("select", { ariaLabel: "Instant", onchange: () => this.listViews(this.view.value) });
    this.subject = make("span");
    this.buttons = make("span");
    this.canvas = make("canvas", { tabIndex: 0, role: "img" });
    this.canvas.ariaLabel = "The result. Plus and minus zoom, and the arrow keys move the marked pixel.";
    this.sides = [make("span", { className: "side" }), make("span", { className: "side" })];
    this.split = make("input", { type: "range", max: 100, step: 1, value: 50, ariaLabel: "Divider" });
    this.split.oninput = () => this.draw();
    this.legend = make("p", { className: "legend-line" });
    this.readout = make("p", { className: "values", role: "status" });
    const zooms = make("span", {},
      button("−", "Zoom out", () => this.zoomBy(0.5)),
      button("+", "Zoom in", () => this.zoomBy(2)),
      button("Fit", "Fit", () => this.zoomBy(0)));
    root.classList.add("viewer");
    root.replaceChildren(
      make("div", { className: "tools" },
        make("label", {}, this.subject, this.view), make("label", {}, "Instant", this.instant), this.buttons, zooms),
      make("div", { className: "picture" }, this.canvas, ...this.sides),
      this.split, this.legend, this.readout);
    this.listen();
    new ResizeObserver(() => this.moved()).observe(this.canvas);
  }

  open(source) {
    Object.assign(this, { source, whole: null, detail: null, zoom: 1, centre: null, probe: null });
    this.subject.textContent = this.view.ariaLabel = source.subject;
    this.instant.replaceChildren(...source.instants.map(({ name }) => new Option(name)));
    this.instant.parentElement.hidden = source.instants.length < 2;
    this.readout.hidden = !source.values;
    this.draw();
    return this.listViews(source.first);
  }

  /** An instant may lack the chosen view. It stays chosen, and the viewer says so. */
  listViews(chosen) {
    const { views } = this.source.instants[this.instant.selectedIndex];
    const names = views.includes(chosen) ? views : [...views, chosen];
    this.view.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
    return this.load();
  }

  get chosen() {
    return { view: this.view.value, instant: this.source.instants[this.instant.selectedIndex].name };
  }

  async fetch(box) {
    const shown = await this.source.load({ ...this.chosen, layer: this.layer, box });
    const legend = shown.legends.find(({ name }) => name === this.layer) ?? shown.legends[0];
    const names = [legend.beside, legend.name].filter((name) => shown.pictures[name]);
    const images = names.map((name) => Object.assign(new Image(), { src: shown.pictures[name] }));
    await Promise.all(images.map((image) => image.decode()));
    return { ...shown, legend, names, images };
  }

  async load() {
    const turn = ++this.turn;
    this.root.ariaBusy = true;
    const whole = await this.fetch().catch((error) => error);
    if (turn !== this.turn) return;
    this.root.ariaBusy = false;
    const failed = whole instanceof Error;
    Object.assign(this, { whole: failed ? null : whole, detail: null });
    this.root.dataset.shows = failed ? "" : [...Object.values(this.chosen), whole.legend.name].join("|");
    if (failed) this.legend.replaceChildren(whole.message);
    else this.describe(whole);
    this.moved();
    this.mark(this.probe);
  }

  describe({ legends, legend, names, step }) {
    const { make } = this;
    if (legends.map(({ name }) => name).join("") !== this.buttons.textContent) {
      const choose = (name) => () => this.load((this.layer = name));
      this.buttons.replaceChildren(...legends.map(({ name }) => make("button", { type: "button", onclick: choose(name) }, name)));
    }
    for (const button of this.buttons.children) button.ariaPressed = button.textContent === legend.name;
    [this.sides[1].textContent, this.sides[0].textContent = ""] = [...names].reverse();
    this.split.hidden = names.length < 2;
    const reduced = step > 1 && !this.source.values ? ` Reduced to one pixel in ${step} each way.` : "";
    this.legend.replaceChildren(make("span", {}, legend.note + reduced));
    if (!legend.scale) return;
    const { low, high, unit, gradient } = legend.scale;
    const colours = make("i");
    colours.style.background = `linear-gradient(90deg,${gradient})`;
    this.legend.append(make("b", {}, ResultViewer.figure(low, 3)), colours, make("b", {}, `${ResultViewer.figure(high, 3)} ${unit}`));
  }

  static figure(value, digits) {
    if (value == null) return "none";
    return String(Math.abs(value) >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits));
  }

  /** Return the screen pixels to one of the picture's, and where the picture's corner lies. */
  placing() {
    const size = this.whole.size_px;
    const room = [this.canvas.clientWidth, this.canvas.clientHeight];
    const fit = Math.min(room[0] / size[0], room[1] / size[1]) || 1;
    this.zoom = Math.max(Math.min(this.zoom, ResultViewer.MOST_ZOOM / fit), 1);
    const scale = fit * this.zoom;
    this.centre = size.map((side, axis) => {
      const half = Math.min(room[axis] / scale, side) / 2;
      return Math.max(half, Math.min(this.centre?.[axis] ?? side / 2, side - half));
    });
    return { scale, room, corner: room.map((side, axis) => side / 2 - this.centre[axis] * scale) };
  }

  draw() {
    const { canvas } = this;
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
    if (!this.whole) return;
    const { scale, room, corner } = this.placing();
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.imageSmoothingEnabled = false;
    const divider = this.whole.images.length > 1 ? (room[0] * this.split.value) / 100 : 0;
    for (const { images, origin_px, step } of [this.whole, this.detail].filter(Boolean)) {
      images.forEach((image, index) => {
        const [from, to] = index < images.length - 1 ? [0, divider] : [divider, room[0]];
        pen.save();
        pen.beginPath();
        pen.rect(from, 0, to - from, room[1]);
        pen.clip();
        const at = corner.map((start, axis) => start + origin_px[axis] * scale);
        pen.drawImage(image, ...at, image.width * step * scale, image.height * step * scale);
        pen.restore();
      });
    }
    pen.fillStyle = pen.strokeStyle = "#fff";
    if (divider) pen.fillRect(divider - 1, 0, 2, room[1]);
    if (!this.probe) return;
    const side = Math.max(scale, 7);
    pen.strokeRect(...this.probe.map((px, axis) => corner[axis] + (px + 0.5) * scale - side / 2), side, side);
  }

  /** Draw, and once the picture rests, load the part in sight at its own resolution. */
  moved() {
    this.draw();
    clearTimeout(this.settling);
    if (!this.whole || this.whole.step === 1 || this.zoom === 1 || !this.source.values) return;
    const turn = this.turn;
    const settling = (this.settling = setTimeout(async () => {
      const { scale, room, corner } = this.placing();
      const start = corner.map((at) => Math.max(Math.floor(-at / scale), 0));
      const box = [...start, ...room.map((side) => Math.ceil(side / scale) + 1)];
      const detail = await this.fetch(box).catch(() => null);
      if (turn === this.turn && settling === this.settling) this.draw((this.detail = detail));
    }, ResultViewer.SETTLE_MS));
  }

  zoomBy(factor, about = this.probe?.map((px) => px + 0.5) ?? this.centre) {
    if (!this.whole) return;
    const [zoom, centre] = [this.zoom, this.centre];
    this.zoom *= factor;
    this.placing();
    this.centre = centre.map((at, axis) => about[axis] + ((at - about[axis]) * zoom) / this.zoom);
    this.moved();
  }

  /** Mark a pixel, and show its values. Only one request is under way at a time. */
  async mark(pixel) {
    const inside = this.whole && pixel?.every((px, axis) => px >= 0 && px < this.whole.size_px[axis]);
    const turn = ++this.probeTurn;
    if (inside) this.draw((this.probe = pixel));
    if (!this.source.values) return;
    if (!inside) return this.readout.replaceChildren("Point at a pixel for its values. Scroll to zoom, and drag to move.");
    await this.asking;
    if (turn !== this.probeTurn) return;
    const [x, y] = pixel;
    const layers = await (this.asking = this.source.values({ ...this.chosen, x, y }).catch(() => []));
    const spelt = layers.map(({ name, values, unit }) =>
      `${name} ${values.map((value) => ResultViewer.figure(value, 5)).join(", ")} ${unit}`.trim());
    if (turn === this.probeTurn) this.readout.replaceChildren([`x ${x}, y ${y}`, ...spelt].join(" · "));
  }

  listen() {
    const { canvas } = this;
    const under = ({ offsetX, offsetY }) => {
      const { scale, corner } = this.placing();
      return [(offsetX - corner[0]) / scale, (offsetY - corner[1]) / scale];
    };
    canvas.onpointerdown = ({ pointerId }) => canvas.setPointerCapture(pointerId);
    canvas.onpointermove = (event) => {
      if (!this.whole) return;
      if (!event.buttons) return this.mark(under(event).map(Math.floor));
      const { scale } = this.placing();
      this.centre = [this.centre[0] - event.movementX / scale, this.centre[1] - event.movementY / scale];
      if (this.zoom === 1) this.split.value = (100 * event.offsetX) / canvas.clientWidth;
      this.moved();
    };
    canvas.onwheel = (event) => {
      // In a report the wheel scrolls the page, until the picture has been clicked.
      if (!this.whole || !(this.source.values || canvas === document.activeElement)) return;
      event.preventDefault();
      this.zoomBy(event.deltaY < 0 ? 1.4 : 1 / 1.4, under(event));
    };
    canvas.onkeydown = (event) => {
      const factor = { "+": 2, "=": 2, "-": 0.5, 0: 0 }[event.key];
      const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
      if (!this.whole || event.ctrlKey || event.metaKey || (factor === undefined && !way)) return;
      event.preventDefault();
      if (!way) return this.zoomBy(factor);
      const from = this.probe ?? this.centre.map(Math.floor);
      const to = from.map((px, axis) => px + way[axis] * (event.shiftKey ? 16 : 1));
      const pixel = to.map((px, axis) => Math.max(0, Math.min(px, this.whole.size_px[axis] - 1)));
      this.centre = pixel.map((px) => px + 0.5);
      this.mark(pixel);
      this.moved();
    };
  }
}

for (const data of document.querySelectorAll("script[data-viewer]")) {
  const { views, first, shown } = JSON.parse(data.textContent);
  const load = async ({ view }) => shown[views.indexOf(view)];
  new ResultViewer(data.previousElementSibling).open({ subject: "Camera", instants: [{ name: "", views }], first, load });
}
