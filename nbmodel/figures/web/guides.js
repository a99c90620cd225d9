// What helps to find one's way: the minimap, the pointers to marked nodes out of view, and the legend.
import { button, element } from "./dom.js";
import { Role } from "./scene.js";

const MAP_WIDTH = 44;
const MAP_INSET = 6;
const POINTERS_A_SIDE = 3;

// The whole scene, squeezed into a strip that also serves as a scroll bar.
export class Minimap {
  constructor(goTo) {
    this.canvas = element("canvas");
    this.window = element("div");
    this.root = element("div", { className: "nbg-minimap" }, this.canvas, this.window);
    const follow = (event) => {
      if (!event.buttons) return;
      this.root.setPointerCapture(event.pointerId);
      const { left, top } = this.canvas.getBoundingClientRect();
      goTo({
        x: (event.clientX - left - MAP_INSET) / this.scale.x,
        y: (event.clientY - top - MAP_INSET) / this.scale.y,
      });
    };
    this.root.onpointerdown = this.root.onpointermove = follow;
  }

  paint(scene, theme, height, lit) {
    const [sceneWidth, sceneHeight] = scene.size;
    const y = Math.min((height - 2 * MAP_INSET) / sceneHeight, 0.3);
    this.scale = { x: Math.min((MAP_WIDTH - 2 * MAP_INSET) / sceneWidth, 0.3), y };
    this.sceneHeight = sceneHeight;
    Object.assign(this.canvas, { width: MAP_WIDTH * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(this.canvas.style, { width: `${MAP_WIDTH}px`, height: `${height}px` });
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(MAP_INSET, MAP_INSET);
    const mark = (item, color, least) => {
      const box = scene.box(item),
        w = Math.max(box.w * this.scale.x, 2 * least),
        h = Math.max(box.h * y, least);
      pen.fillStyle = color;
      pen.fillRect((box.x + box.w / 2) * this.scale.x - w / 2, (box.y + box.h / 2) * y - h / 2, w, h);
    };
    const stride = Math.ceil(scene.ids.length / 3000);
    for (let item = 0; item < scene.ids.length; item += stride) {
      pen.globalAlpha = scene.role(item) === Role.OPEN ? 0.1 : 0.55;
      mark(item, theme.styles[scene.style(item)].color, 0.7);
    }
    pen.globalAlpha = 1;
    for (const item of [...lit].slice(0, 1000)) mark(item, theme.accent, 3);
    for (const [item] of [...scene.beacons].reverse()) mark(item, theme.styles[scene.style(item)].color, 5);
  }

  follow({ y, h }, height) {
    this.root.classList.toggle("nbg-idle", y <= 0 && y + h >= this.sceneHeight);
    const top = Math.max(MAP_INSET + y * this.scale.y, 0);
    const bottom = Math.min(MAP_INSET + (y + h) * this.scale.y, height);
    Object.assign(this.window.style, { top: `${top}px`, height: `${Math.max(bottom - top, 4)}px` });
  }
}

// Buttons at the top and the bottom of the view, for the nearest marked nodes beyond each.
export function pointers(scene, theme, camera, goTo) {
  const hidden = scene.beacons.filter(([item]) => !camera.sees(scene.centre(item)));
  const rise = ([item]) => camera.middle.y - scene.centre(item).y;
  return [1, -1].map((side) => {
    const beyond = hidden.filter((beacon) => (rise(beacon) > 0 ? 1 : -1) === side);
    beyond.sort((a, b) => side * (rise(a) - rise(b)));
    const buttons = beyond.slice(0, POINTERS_A_SIDE).map(([item, name]) => {
      const { x, y } = camera.toView(scene.centre(item));
      const arrow = y < 0 ? "↑" : y > camera.height ? "↓" : x < 0 ? "←" : "→";
      const { fill, stroke, ink } = theme.styles[scene.style(item)];
      const pointer = button(`${arrow} ${name.length > 24 ? `…${name.slice(-22)}` : name}`, name, () => goTo(item));
      Object.assign(pointer.style, { background: fill, borderColor: stroke, color: ink ?? theme.text });
      return pointer;
    });
    const more = beyond.length - buttons.length;
    return more ? [...buttons, button(`+${more}`, "The farthest", () => goTo(beyond.at(-1)[0]))] : buttons;
  });
}

export function legend({ legend: { title, entries } }, theme) {
  const keys = entries.map(([name, at]) => {
    const swatch = element("i"),
      { fill, stroke, is_dashed } = theme.styles[at];
    Object.assign(swatch.style, { background: fill, borderColor: stroke, borderStyle: is_dashed ? "dashed" : "solid" });
    return element("span", {}, swatch, name);
  });
  return title ? [element("b", {}, title), ...keys] : keys;
}
