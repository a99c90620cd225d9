import { unpackPlotly } from "../../figures/web/plotly.js";

// plotly.js, from the hidden widget that `model` names.
export async function borrowPlotly(model) {
  if (globalThis.nbmodelPlotly) return globalThis.nbmodelPlotly;
  const library = await model.widget_manager.get_model(model.get("_library"));
  return unpackPlotly(library.get("gzipped"));
}
