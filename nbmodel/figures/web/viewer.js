// Shows a scene and lets the user move about in it. It needs the kernel for nothing but what it asks of `host`.
import { Camera } from "./camera.js";
import { button, element } from "./dom.js";
import { figureOf } from "./figure.js";
import { listen } from "./gestures.js";
import { legend, Minimap, pointers } from "./guides.js";
import { Role, Scene } from "./scene.js";
import { themeName, watchLook } from "./theme.js";

const OVERSCAN = 0.3; // The share of the view that is drawn beyond each edge, for a drag to uncover.
const SETTLE_MS = 40;
const LONGEST_STALE_MS = 250;
const READABLE_ZOOM = 0.85;
const LEAST_OPENING_ZOOM = 0.65;
const CORNER = { w: 30, h: 17 };

// `host` has select(id or null), setOpen(id, isOpen), showMinor(id) and onSearchKey().
export class Viewer {
  camera = new Camera();
  selected = -1;
  lit = new Set();
  isMoved = false;
  #drawn = null;

  constructor(Plotly, root, toolbar, host) {
    Object.assign(this, { Plotly, root, host });
    this.plot = element("div", { className: "nbg-plot" });
    this.surface = element("div", { className: "nbg-surface" }, this.plot);
    this.tip = element("div", { className: "nbg-tip", hidden: true });
    this.pointers = ["nbg-above", "nbg-below"].map((side) => element("div", { className: `nbg-pointers ${side}` }));
    this.minimap = new Minimap((point) => this.#move(() => this.#centre(point)));
    this.crumbs = element("nav", { className: "nbg-crumbs", ariaLabel: "Blocks around" });
    this.trail = element("div", { className: "nbg-trail" }, this.crumbs);
    this.legend = element("div", { className: "nbg-legend" });
    const canvas = element("div", { className: "nbg-canvas" }, this.surface, ...this.pointers, this.tip);
    this.stage = element("div", { className: "nbg-stage", tabIndex: 0, ariaLabel: "Graph" }, canvas, this.minimap.root);
    this.stage.dataset.lmSuppressShortcuts = "true";
    root.classList.add("nbmodel-graph");
    root.append(toolbar, this.trail, this.stage, this.legend);
    root.viewer = this;
    listen(this, this.surface, this.stage);
    this.unwatch = watchLook(this.surface, () => this.#refresh());
  }

  dispose() {
    this.unwatch();
    clearTimeout(this.timer);
    this.Plotly.purge(this.plot);
  }

  // Show a new picture. What was clicked, or else what was in the middle, stays where it is on the screen.
  show(picture) {
    const old = this.scene;
    this.scene = new Scene(picture);
    const isNew = old?.opening !== picture.opening;
    if (isNew) this.isMoved = this.isPlaced = false;
    else if (this.isPlaced) this.#keepPlace(old);
    this.#resolve();
    this.#refresh();
  }

  // `id` is the selected item, `lit` lists others to light up. A new `visit` asks for the selected one to be in view.
  point({ id, lit, visit }) {
    const isVisit = this.pointed !== undefined && visit !== this.pointed.visit;
    this.pointed = { id, lit, visit };
    if (!this.scene) return;
    this.#resolve();
    if (isVisit) this.reveal(this.selected >= 0 ? this.selected : ([...this.lit][0] ?? -1));
    this.#refresh();
  }

  reveal(item) {
    if (item < 0 || !this.isPlaced) return;
    const isReadable = this.camera.zoom > 0.6;
    if (isReadable && this.camera.sees(this.scene.centre(item), 24)) return;
    this.#move(() => {
      if (!isReadable) this.camera.zoom = READABLE_ZOOM;
      this.#centre(this.scene.centre(item));
    });
  }

  pan(dx, dy) {
    this.#move(() => this.camera.pan(dx, dy));
  }

  zoomBy(factor, at) {
    this.#move(() => this.camera.zoomBy(factor, this.scene.size, at));
  }

  fit() {
    this.#move(() => this.camera.fit(this.scene.size));
  }

  goToStart() {
    this.#move(() => this.#place());
  }

  hover(at) {
    const item = at && this.scene ? this.scene.hit(this.camera.toScene(at)) : -1;
    this.surface.style.cursor = item < 0 ? "" : "pointer";
    this.tip.hidden = item < 0;
    if (item < 0) return;
    this.tip.textContent = this.scene.tips[item];
    const isLow = at.y + 20 + this.tip.offsetHeight > this.camera.height;
    this.tip.style.left = `${Math.max(4, Math.min(at.x + 12, this.camera.width - this.tip.offsetWidth - 4))}px`;
    this.tip.style.top = `${isLow ? at.y - 12 - this.tip.offsetHeight : at.y + 20}px`;
  }

  click(at) {
    const point = this.camera.toScene(at),
      item = this.scene.hit(point);
    this.hover(null);
    if (item >= 0 && this.scene.role(item) === Role.HOLDER) {
      const { x, y, w } = this.scene.box(item);
      if (point.x > x + w - CORNER.w && point.y < y + CORNER.h) return this.#ask(item, "showMinor");
    }
    this.activate(item);
  }

  activate(item) {
    const role = item < 0 ? Role.NODE : this.scene.role(item);
    if (item in this.scene.farEnds) this.reveal(this.scene.farEnds[item]);
    else if (role === Role.FOLDED || role === Role.OPEN) this.#ask(item, "setOpen", role === Role.FOLDED);
    else this.select(item);
  }

  select(item) {
    this.isMoved = true;
    this.point({ ...this.pointed, id: this.scene.ids[item] ?? null });
    this.host.select(this.pointed.id);
  }

  foldAround() {
    const block = this.selected < 0 ? -1 : this.scene.parent(this.selected);
    if (block < 0) return;
    this.select(block);
    this.#ask(block, "setOpen", false);
  }

  // Select the next item in a direction: up and down along the edges, left and right along the layer.
  step(dx, dy) {
    const { scene, selected } = this;
    const from = selected < 0 ? this.camera.middle : scene.centre(selected);
    let choice = scene.within(selected < 0 ? this.camera.area : { x: 0, y: from.y - 30, w: scene.size[0], h: 60 });
    choice = choice.filter((item) => scene.role(item) !== Role.OPEN && !(item in scene.farEnds));
    if (selected >= 0)
      choice = dy ? scene.linked(selected, dy > 0) : choice.filter((i) => (scene.centre(i).x - from.x) * dx > 1);
    const next = scene.nearest(choice, from);
    if (next < 0) return;
    this.select(next);
    this.reveal(next);
  }

  #ask(item, request, ...more) {
    this.isMoved = true;
    this.clicked = this.scene.ids[item];
    this.host[request](this.clicked, ...more);
  }

  #resolve() {
    this.selected = this.scene.find(this.pointed?.id);
    this.lit = new Set((this.pointed?.lit ?? []).map((id) => this.scene.find(id)).filter((item) => item >= 0));
  }

  #centre(point) {
    this.camera.pin(point);
    this.camera.snug(this.scene.size);
  }

  // Fitting a large graph would make it a hairline.
  #place(item = this.scene.start) {
    const { camera, scene } = this,
      whole = camera.fitting(scene.size);
    const wide = camera.fitting([scene.size[0], 1]);
    camera.zoom = Math.min(
      [whole, wide, READABLE_ZOOM].find((zoom) => zoom >= LEAST_OPENING_ZOOM),
      1,
    );
    // A little below the middle, since what leads to a finding tells more than what follows.
    camera.pin(item < 0 ? { x: 0, y: 0 } : scene.centre(item), { x: camera.width / 2, y: camera.height * 0.68 });
    if (item === scene.start) this.#takeInBeacons();
    camera.snug(scene.size);
    this.isPlaced = true;
  }

  // A symptom and its causes are shown together, if they can all be read.
  #takeInBeacons() {
    const { camera, scene } = this;
    if (scene.beacons.length < 2) return;
    const { x, y, w, h } = scene.around(scene.beacons.map(([item]) => item));
    const zoom = camera.fitting([w, h]);
    if (zoom < LEAST_OPENING_ZOOM) return;
    camera.zoom = Math.min(camera.zoom, zoom);
    camera.pin({ x: x + w / 2, y: y + h / 2 });
  }

  #keepPlace(old) {
    const { camera, scene } = this,
      isKept = (item) => item >= 0 && scene.find(old.ids[item]) >= 0;
    const [clicked] = [old.find(this.clicked)].filter(isKept);
    this.clicked = null;
    const seen = this.#inView(old);
    const near = old.nearest(seen.filter(isKept), camera.middle);
    let anchor = clicked ?? (near >= 0 ? near : old.nearest(seen, camera.middle));
    while (anchor >= 0 && !isKept(anchor)) anchor = old.parent(anchor);
    if (anchor < 0) return this.#place();
    const now = scene.find(old.ids[anchor]);
    const top = (box) => ({ x: box.x + box.w / 2, y: box.y });
    camera.pin(top(scene.box(now)), camera.toView(top(old.box(anchor))));
    if (scene.role(now) === Role.FOLDED && !camera.sees(scene.centre(now))) this.#centre(scene.centre(now));
    camera.confine(scene.size);
  }

  // During a gesture the last picture is only shifted and scaled; it is drawn anew once the gesture rests.
  #move(change) {
    if (!this.#drawn) return;
    change();
    this.camera.confine(this.scene.size);
    this.isMoved = true;
    this.tip.hidden = true;
    this.#shift();
    delete this.root.dataset.settled;
    clearTimeout(this.timer);
    this.movingSince ??= performance.now();
    this.timer = setTimeout(
      () => this.#draw(),
      performance.now() - this.movingSince > LONGEST_STALE_MS ? 0 : SETTLE_MS,
    );
  }

  #shift() {
    const { x, y } = this.camera.toView(this.#drawn);
    this.plot.style.transform = `translate(${x}px, ${y}px) scale(${this.camera.zoom / this.#drawn.zoom})`;
    this.minimap.follow(this.camera.area, this.camera.height);
  }

  // Several changes often arrive together; they are drawn once.
  #refresh() {
    if (this.isDue) return;
    this.isDue = true;
    queueMicrotask(() => {
      this.isDue = false;
      const { camera, scene, surface } = this;
      // JupyterLab hides everything while it changes theme; the last size then holds.
      const size = surface.clientHeight ? { width: surface.clientWidth, height: surface.clientHeight } : camera;
      if (!scene || !size.width) return;
      this.theme = scene.themes[themeName()];
      for (const name of ["paper", "text", "muted", "grid", "accent"])
        this.root.style.setProperty(`--nbg-${name}`, this.theme[name]);
      this.legend.replaceChildren(...legend(scene, this.theme));
      if (this.isPlaced && camera.width !== size.width) camera.pan((camera.width - size.width) * this.#focusShare(), 0);
      Object.assign(camera, size);
      if (!this.isPlaced || (scene.isOpening && !this.isMoved))
        this.#place(this.selected < 0 ? scene.start : this.selected);
      this.minimap.paint(scene, this.theme, camera.height, this.lit);
      this.#draw();
    });
  }

  // How far across the view the node nearest its middle lies. It stays at that share when the width changes.
  #focusShare() {
    const { camera, scene } = this,
      item = scene.nearest(this.#inView(scene), camera.middle);
    return item < 0 ? 0.5 : camera.toView(scene.centre(item)).x / camera.width;
  }

  #inView(scene) {
    return scene.within(this.camera.area).filter((item) => scene.role(item) !== Role.OPEN);
  }

  #draw() {
    clearTimeout(this.timer);
    this.movingSince = null;
    const { camera, scene, theme } = this,
      { zoom } = camera;
    // Whole pixels, so that text stays sharp.
    const [dx, dy] = [camera.width, camera.height].map((length) => Math.round(length * OVERSCAN) / zoom);
    const area = { x: camera.x - dx, y: camera.y - dy, w: camera.area.w + 2 * dx, h: camera.area.h + 2 * dy };
    const { data, layout } = figureOf(scene, theme, area, camera, this.selected, this.lit);
    this.Plotly.react(this.plot, data, layout, { staticPlot: true, typesetMath: false });
    this.#drawn = { ...area, zoom };
    this.#shift();
    const goTo = (item) => this.#move(() => this.#centre(scene.centre(item)));
    pointers(scene, theme, camera, goTo).forEach((buttons, side) => this.pointers[side].replaceChildren(...buttons));
    this.#drawCrumbs();
    this.root.dataset.settled = "";
  }

  // The blocks around the selected item, or around the middle of the view. A click folds one.
  #drawCrumbs() {
    const { scene, camera } = this,
      name = (item) => scene.tips[item].split("\n")[0];
    const isSeen = this.selected >= 0 && camera.sees(scene.centre(this.selected));
    const around = scene.within({ ...camera.middle, w: 0, h: 0 }).filter((item) => scene.role(item) === Role.OPEN);
    const trail = isSeen ? [element("span", {}, name(this.selected))] : [];
    for (
      let block = isSeen ? scene.parent(this.selected) : (around.at(-1) ?? -1);
      block >= 0;
      block = scene.parent(block)
    ) {
      const item = block;
      trail.unshift(button(name(item), "Fold this block", () => this.#ask(item, "setOpen", false)));
    }
    this.crumbs.replaceChildren(
      button(scene.name, "Back to the start (Home)", () => this.goToStart()),
      ...trail,
    );
  }
}
