// The plotly figure of the part of a scene that is in view, in pixels: one path for each style, one trace of text.
import { EDGE, LABEL } from "./scene.js";

const NEAR_ZOOM = 0.62; // Below this, an item shows its title alone.
const SMALLEST_TEXT = 6;
const LARGEST_FAR_TEXT = 11;
const POSITIONS = ["middle right", "middle center", "middle left"];

const tenth = (number) => Math.round(number * 10) / 10;
const escapeTags = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// `area` is the rectangle of the scene to draw, which reaches past the `camera`'s. `selected` is an item or -1, and
// `lit` a set of items.
export function figureOf(scene, theme, area, camera, selected, lit) {
  const { zoom } = camera;
  const frame = { area, zoom, x: (x) => tenth((x - area.x) * zoom), y: (y) => tenth((y - area.y) * zoom) };
  const items = scene.within(area);
  const [blocks, nodes] = boxShapes(scene, theme, frame, items);
  const glow = ring(
    scene,
    frame,
    items.filter((item) => lit.has(item)),
    5,
  );
  const shapes = [
    ...blocks,
    shape(glow, { fill: `${theme.accent}55` }),
    ...edgeShapes(scene, theme, frame, selected),
    ...nodes,
    shape(
      ring(
        scene,
        frame,
        items.filter((item) => item === selected),
        3,
      ),
      { stroke: theme.accent, width: 2.5 },
    ),
  ];
  const [width, height] = [area.w, area.h].map((length) => Math.round(length * zoom));
  const layout = {
    width,
    height,
    margin: { l: 0, r: 0, t: 0, b: 0 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    xaxis: { visible: false, range: [0, width] },
    yaxis: { visible: false, range: [height, 0] },
    shapes: shapes.filter(({ path }) => path),
  };
  return { data: [textTrace(scene, theme, frame, new Set(items), camera.x)], layout };
}

function shape(pieces, { fill = "rgba(0,0,0,0)", stroke, width = 0, is_dashed }) {
  const line = { color: stroke, width, dash: is_dashed ? "4px,3px" : "solid" };
  return { type: "path", path: [...pieces].join(""), fillcolor: fill, fillrule: "nonzero", line, layer: "below" };
}

function outline(frame, box, grown = 0) {
  const [left, right] = [frame.x(box.x) - grown, frame.x(box.x + box.w) + grown];
  const [top, bottom] = [frame.y(box.y) - grown, frame.y(box.y + box.h) + grown];
  const r = tenth(box.r * frame.zoom + grown);
  if (r < 1) {
    // Far out, boxes are snapped to pixels, so that those that coincide are drawn once.
    const [x0, y0, x1, y1] = [left, top, right, bottom].map((edge) => 2 * Math.round(edge / 2));
    return `M${x0},${y0}H${Math.max(x1, x0 + 1)}V${Math.max(y1, y0 + 1)}H${x0}Z`;
  }
  const k = tenth(r * 0.45);
  return (
    `M${left + r},${top}H${right - r}C${right - k},${top} ${right},${top + k} ${right},${top + r}` +
    `V${bottom - r}C${right},${bottom - k} ${right - k},${bottom} ${right - r},${bottom}` +
    `H${left + r}C${left + k},${bottom} ${left},${bottom - k} ${left},${bottom - r}` +
    `V${top + r}C${left},${top + k} ${left + k},${top} ${left + r},${top}Z`
  );
}

function ring(scene, frame, items, grown) {
  return new Set(items.map((item) => outline(frame, scene.box(item), grown)));
}

// The shapes of the open blocks, outermost first, and those of everything else, marked nodes last.
function boxShapes(scene, theme, frame, items) {
  const paths = theme.styles.map(() => new Set());
  for (const item of items) paths[scene.style(item)].add(outline(frame, scene.box(item)));
  const thickness = Math.min(Math.max(frame.zoom, 0.6), 1.5);
  const styles = theme.styles.map((style, at) => ({ ...style, width: style.width * thickness, path: paths[at] }));
  const blocks = styles.filter((style) => style.depth !== null).sort((a, b) => a.depth - b.depth);
  const nodes = styles.filter((style) => style.depth === null).sort((a, b) => a.tint - b.tint);
  return [blocks, nodes].map((list) => list.map((style) => shape(style.path, style)));
}

function edgeShapes(scene, theme, frame, selected) {
  const { edges } = scene,
    { area, zoom } = frame;
  const sources = new Set(selected < 0 ? [] : scene.linked(selected, false));
  const top = selected < 0 ? 0 : scene.box(selected).y;
  const inks = [theme.line, theme.accent].map((color) => ({ color, solid: new Set(), dashed: new Set(), heads: [] }));
  const head = 6 * Math.min(zoom, 1.5);
  for (let at = 0; at < edges.length; at += EDGE) {
    if (edges[at + 1] > area.y + area.h || edges[at + 3] < area.y) continue;
    if ((edges[at + 3] - edges[at + 1]) * zoom < 1) continue;
    const [x0, y0, x1, y1, source, target, captured] = edges.subarray(at, at + EDGE);
    if (Math.min(x0, x1) > area.x + area.w || Math.max(x0, x1) < area.x) continue;
    const leadsIn = sources.has(source) && (target === selected || (target < 0 && y1 <= top));
    const ink = inks[+(source === selected || leadsIn)];
    const hasHead = target >= 0 && head > 2;
    const [left, upper, right, tip] = [frame.x(x0), frame.y(y0), frame.x(x1), frame.y(y1)];
    const lower = hasHead ? tenth(tip - head) : tip,
      middle = tenth((upper + lower) / 2);
    const curve = left === right ? `V${lower}` : `C${left},${middle} ${right},${middle} ${right},${lower}`;
    ink[captured ? "dashed" : "solid"].add(`M${left},${upper}${curve}`);
    if (hasHead) ink.heads.push(`M${right - head / 2},${lower}H${right + head / 2}L${right},${tip}Z`);
  }
  return inks.flatMap(({ color, solid, dashed, heads }, isSelected) => {
    const width = Math.min(Math.max(zoom, 0.6), 1.5) * (isSelected ? 1.8 : 1.1);
    return [
      shape(solid, { stroke: color, width }),
      shape(dashed, { stroke: color, width, is_dashed: true }),
      shape(heads, { fill: color }),
    ];
  });
}

function textTrace(scene, theme, frame, items, leftEdge) {
  const textfont = { family: scene.font, size: [], color: [], weight: [] };
  const trace = { type: "scatter", mode: "text", x: [], y: [], text: [], textposition: [], textfont };
  const { labels } = scene,
    isFar = frame.zoom < NEAR_ZOOM;
  if (frame.zoom < 0.15) return trace;
  for (let at = 0; at < labels.length; at += LABEL) {
    if (!items.has(labels[at])) continue;
    const [item, x, y, fullSize, anchor, title, far] = labels.subarray(at, at + LABEL);
    const style = theme.styles[scene.style(item)];
    if (style.depth === null && Boolean(far) !== isFar) continue;
    const size = far ? Math.min(fullSize * frame.zoom, LARGEST_FAR_TEXT) : fullSize * frame.zoom;
    if (size < SMALLEST_TEXT) continue;
    const box = scene.box(item);
    // The heading of an open block slides along its top, to stay in view.
    const slide = style.depth === null ? 0 : Math.max(Math.min(leftEdge - box.x, box.w - scene.heading), 0);
    trace.x.push(frame.x(box.x + x + slide));
    trace.y.push(frame.y(box.y + y + fullSize * 0.1));
    trace.text.push(escapeTags(scene.texts[at / LABEL]));
    trace.textposition.push(POSITIONS[anchor]);
    textfont.size.push(size);
    textfont.color.push(style.ink ?? (title ? theme.text : theme.muted));
    textfont.weight.push(title ? 700 : 400);
  }
  return trace;
}
