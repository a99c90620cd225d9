// Draws the figures of a saved report.
import { unpackPlotly } from "./plotly.js";

const packed = document.getElementById("plotly").textContent;
const Plotly = await unpackPlotly(Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0)));
for (const element of document.querySelectorAll("[data-figure]")) {
  const { data, layout } = JSON.parse(element.dataset.figure);
  Plotly.newPlot(element, data, layout, { displayModeBar: false, responsive: true });
}
