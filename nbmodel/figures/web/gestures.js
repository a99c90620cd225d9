// Pointer, wheel and keyboard, turned into calls on a viewer.

const DRAG_THRESHOLD = 4;
const KEY_PAN = 80;
const ARROWS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };

export function listen(viewer, surface, stage) {
  const place = (event) => {
    const { left, top } = surface.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  };
  const down = new Map();
  let isDrag = false;

  surface.onpointerdown = (event) => {
    if (event.button) return;
    down.set(event.pointerId, place(event));
    isDrag = down.size > 1;
    surface.setPointerCapture(event.pointerId);
  };
  surface.onpointermove = (event) => {
    const now = place(event),
      before = down.get(event.pointerId);
    if (!before) return viewer.hover(now);
    const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    if (!isDrag && distance(now, before) < DRAG_THRESHOLD) return;
    isDrag = true;
    const other = [...down].find(([id]) => id !== event.pointerId)?.[1];
    if (other) viewer.zoomBy(distance(now, other) / (distance(before, other) || 1), other);
    else viewer.pan(before.x - now.x, before.y - now.y);
    down.set(event.pointerId, now);
  };
  surface.onpointerup = (event) => {
    if (down.delete(event.pointerId) && !isDrag) viewer.click(place(event));
  };
  surface.onpointercancel = (event) => down.delete(event.pointerId);
  surface.onpointerleave = () => viewer.hover(null);

  // The notebook would take the focus for its cell, and the keys with it.
  surface.onmousedown = (event) => {
    event.preventDefault();
    event.stopPropagation();
    stage.focus({ preventScroll: true, focusVisible: false });
  };

  const onWheel = (event) => {
    event.preventDefault();
    const unit = event.deltaMode ? 32 : 1,
      [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (event.shiftKey || !surface.contains(event.target)) viewer.pan(0, dy || dx);
    else if (Math.abs(dx) > Math.abs(dy)) viewer.pan(dx, 0);
    // A pinch on a touchpad arrives as a wheel with the control key, in small steps.
    else viewer.zoomBy(Math.exp(-Math.max(-200, Math.min(dy * (event.ctrlKey ? 5 : 1), 200)) / 500), place(event));
  };
  stage.addEventListener("wheel", onWheel, { passive: false });

  stage.onkeydown = (event) => {
    if (event.target !== stage || event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key];
    const actions = {
      Enter: () => viewer.activate(viewer.selected),
      Backspace: () => viewer.foldAround(),
      Escape: () => viewer.activate(-1),
      PageUp: () => viewer.pan(0, -0.8 * viewer.camera.height),
      PageDown: () => viewer.pan(0, 0.8 * viewer.camera.height),
      Home: () => viewer.goToStart(),
      "+": () => viewer.zoomBy(1.25),
      "=": () => viewer.zoomBy(1.25),
      "-": () => viewer.zoomBy(0.8),
      f: () => viewer.fit(),
      "/": () => viewer.host.onSearchKey(),
    };
    if (arrow && event.shiftKey) viewer.pan(arrow[0] * KEY_PAN, arrow[1] * KEY_PAN);
    else if (arrow) viewer.step(...arrow);
    else if (actions[event.key] && !(event.key === "Enter" && event.shiftKey)) actions[event.key]();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
}
