// The exported page. With no kernel to lay out, it moves between pictures that were laid out beforehand.
import { unpackPlotly } from "./plotly.js";
import { Role, Scene } from "./scene.js";
import { searchBox, toolbarOf } from "./toolbar.js";
import { Viewer } from "./viewer.js";

const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
const embedded = (id) => bytesOf(document.getElementById(id).textContent);

const unpacked = new Blob([embedded("pictures")]).stream().pipeThrough(new DecompressionStream("gzip"));
// From the most folded to the whole graph.
const pictures = JSON.parse(await new Response(unpacked).text(), (_, value) =>
  value?.bytes === undefined ? value : bytesOf(value.bytes),
);
const whole = new Scene(pictures.at(-1));
let level = 0,
  query = "",
  matches = [],
  match = 0,
  visit = 0;

function showLevel(next) {
  level = next;
  viewer.show(pictures[level]);
}

function setOpen(id, isOpen) {
  const fits = pictures.map((picture) => {
    const scene = new Scene(picture),
      item = scene.find(id);
    return item >= 0 && (scene.role(item) === Role.OPEN) === isOpen;
  });
  showLevel(isOpen ? fits.indexOf(true) : Math.max(fits.lastIndexOf(true), 0));
}

function step(by) {
  if (matches.length) {
    match = (match + by + matches.length) % matches.length;
    if (level < pictures.length - 1) showLevel(pictures.length - 1);
  }
  viewer.point({ id: matches[match], lit: matches, visit: ++visit });
  search.report({ query, at: match, total: matches.length });
}

function find(text) {
  const words = text
    .toLowerCase()
    .replace(/(?<=\d)x(?=\d)/g, "×")
    .split(/\s+/)
    .filter(Boolean);
  const fits = (item) => words.length && words.every((word) => whole.tips[item].toLowerCase().includes(word));
  [query, match, matches] = [text, 0, whole.ids.filter((_, item) => whole.role(item) < Role.FOLDED && fits(item))];
  step(0);
}

const search = searchBox(find, step);
const toolbar = toolbarOf(search, [], {
  fold: () => showLevel(Math.max(level - 1, 0)),
  unfold: () => showLevel(pictures.length - 1),
  fit: () => viewer.fit(),
});
const host = {
  setOpen,
  select() {},
  showMinor: () => showLevel(pictures.length - 1),
  onSearchKey: () => search.field.focus(),
};
const viewer = new Viewer(await unpackPlotly(embedded("plotly")), document.querySelector("main"), toolbar, host);
viewer.point({ id: null, lit: [], visit });
showLevel(pictures.findIndex((picture) => picture.isFirst));
