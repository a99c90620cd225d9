// A picture from Python (figures/graph/picture.py), with what is asked of it in the browser: what lies where.

export const Role = { NODE: 0, HOLDER: 1, FOLDED: 2, OPEN: 3 };
export const EDGE = 7; // x0, y0, x1, y1, source, target or -1, captured
export const LABEL = 7; // item, x, y, size, anchor, title, far
const BOX = 5; // x, y, width, height, radius
const TRAITS = 3; // style, role, parent or -1

// A copy, since the bytes need not be aligned within their message.
const floats = (bytes) => new Float32Array(bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength));

export class Scene {
  constructor(picture) {
    Object.assign(this, picture);
    for (const name of ["boxes", "traits", "edges", "links", "labels"]) this[name] = floats(picture[name]);
    this.places = new Map(this.ids.map((id, item) => [id, item]));
  }

  find(id) {
    return this.places.get(id) ?? -1;
  }

  box(item) {
    const { boxes } = this,
      at = item * BOX;
    return { x: boxes[at], y: boxes[at + 1], w: boxes[at + 2], h: boxes[at + 3], r: boxes[at + 4] };
  }

  // The smallest rectangle that holds all of `items`.
  around(items) {
    const boxes = items.map((item) => this.box(item));
    const [x, y] = [Math.min(...boxes.map(({ x }) => x)), Math.min(...boxes.map(({ y }) => y))];
    return { x, y, w: Math.max(...boxes.map((b) => b.x + b.w)) - x, h: Math.max(...boxes.map((b) => b.y + b.h)) - y };
  }

  // The point that stands for an item: its centre, or the middle of an open block's heading.
  centre(item) {
    const { x, y, w, h } = this.box(item);
    return this.role(item) === Role.OPEN ? { x: x + 50, y: y + this.header / 2 } : { x: x + w / 2, y: y + h / 2 };
  }

  style(item) {
    return this.traits[item * TRAITS];
  }

  role(item) {
    return this.traits[item * TRAITS + 1];
  }

  parent(item) {
    return this.traits[item * TRAITS + 2];
  }

  // The items that touch a rectangle, each block before its contents.
  within({ x, y, w, h }) {
    const { boxes } = this,
      found = [];
    for (let at = 0; at < boxes.length; at += BOX) {
      if (boxes[at + 1] > y + h || boxes[at + 1] + boxes[at + 3] < y) continue;
      if (boxes[at] <= x + w && boxes[at] + boxes[at + 2] >= x) found.push(at / BOX);
    }
    return found;
  }

  // What a click at a point means, or -1. Of an open block, only the heading counts.
  hit(point) {
    const item = this.within({ ...point, w: 0, h: 0 }).at(-1) ?? -1;
    return item >= 0 && this.role(item) === Role.OPEN && point.y > this.box(item).y + this.header ? -1 : item;
  }

  // The items that `item` reads, or that read it.
  linked(item, downwards) {
    const found = [];
    for (let at = 0; at < this.links.length; at += 2) {
      if (this.links[at + !downwards] === item) found.push(this.links[at + downwards]);
    }
    return found;
  }

  // Of `items`, the one nearest to a point; -1 if there is none.
  nearest(items, point) {
    let best = -1,
      least = Infinity;
    for (const item of items) {
      const { x, y } = this.centre(item),
        distance = Math.hypot(x - point.x, y - point.y);
      if (distance < least) [best, least] = [item, distance];
    }
    return best;
  }
}
