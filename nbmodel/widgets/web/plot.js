import { themeName, watchLook } from "../../figures/web/theme.js";
import { borrowPlotly } from "./borrow.js";

const CONFIG = { displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d"] };
const DEFAULT_HEIGHT = 320;

async function render({ model, el }) {
  const Plotly = await borrowPlotly(model);
  const plot = el.appendChild(document.createElement("div"));
  el.classList.add("nbmodel-plot");
  let figure, listening, width;

  async function draw() {
    // In a hidden tab there is no width yet; showing the tab brings us back here.
    width = el.clientWidth || width;
    if (!figure || !width) return;
    const template = model.get("_templates")[themeName()];
    await Plotly.react(plot, figure.data, { ...figure.layout, template, width }, CONFIG);
    if (listening) return;
    listening = true;
    plot.on("plotly_click", ({ points: [point] }) => {
      const { curveNumber: trace, pointNumber: index, x, y, customdata } = point;
      model.send({ trace, index, x, y, customdata });
    });
  }

  function read() {
    figure = JSON.parse(model.get("_json"));
    if (figure) figure.layout = { height: DEFAULT_HEIGHT, ...figure.layout };
    plot.style.height = figure ? `${figure.layout.height}px` : "";
    plot.style.display = figure ? "" : "none";
    draw();
  }

  model.on("change:_json", read);
  read();
  const unwatch = watchLook(el, () => requestAnimationFrame(draw));
  return () => {
    unwatch();
    Plotly.purge(plot);
  };
}

export default { render };
