// Which part of the scene is in view: (x, y) is the point of the scene in the view's top left corner.

const MOST_ZOOM = 3;
const MARGIN = 24;

export class Camera {
  x = 0;
  y = 0;
  zoom = 1;
  width = 0;
  height = 0;

  get area() {
    return { x: this.x, y: this.y, w: this.width / this.zoom, h: this.height / this.zoom };
  }

  get middle() {
    return this.toScene({ x: this.width / 2, y: this.height / 2 });
  }

  toScene({ x, y }) {
    return { x: this.x + x / this.zoom, y: this.y + y / this.zoom };
  }

  toView({ x, y }) {
    return { x: (x - this.x) * this.zoom, y: (y - this.y) * this.zoom };
  }

  // Bring a point of the scene to a point of the view.
  pin(point, at = { x: this.width / 2, y: this.height / 2 }) {
    this.x = point.x - at.x / this.zoom;
    this.y = point.y - at.y / this.zoom;
  }

  pan(dx, dy) {
    this.x += dx / this.zoom;
    this.y += dy / this.zoom;
  }

  zoomBy(factor, size, at = { x: this.width / 2, y: this.height / 2 }) {
    const point = this.toScene(at);
    this.zoom = Math.min(Math.max(this.zoom * factor, Math.min(this.fitting(size) / 1.5, 0.5)), MOST_ZOOM);
    this.pin(point, at);
  }

  fitting([width, height]) {
    return Math.max(Math.min((this.width - 2 * MARGIN) / width, (this.height - 2 * MARGIN) / height, 1.25), 1e-6);
  }

  fit(size) {
    this.zoom = this.fitting(size);
    this.pin({ x: size[0] / 2, y: size[1] / 2 });
  }

  // Waste no room beyond the scene's ends: centre it where it fits, and else let it reach the view's edges.
  snug([width, height]) {
    const snug = (start, room, length) => {
      const margin = MARGIN / this.zoom;
      return length + 2 * margin <= room
        ? (length - room) / 2
        : Math.min(Math.max(start, -margin), length + margin - room);
    };
    this.x = snug(this.x, this.area.w, width);
    this.y = snug(this.y, this.area.h, height);
  }

  // The scene cannot be pushed out of sight.
  confine([width, height]) {
    const { w, h } = this.area;
    this.x = Math.min(Math.max(this.x, -0.9 * w), width - 0.1 * w);
    this.y = Math.min(Math.max(this.y, -0.9 * h), height - 0.1 * h);
  }

  sees(point, margin = 0) {
    const { x, y } = this.toView(point);
    return x >= margin && y >= margin && x <= this.width - margin && y <= this.height - margin;
  }
}
