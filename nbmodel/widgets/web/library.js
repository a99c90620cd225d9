// The hidden widget that holds plotly.js. It starts unpacking while the kernel is still reading the model.
import { unpackPlotly } from "../../figures/web/plotly.js";

export default {
  initialize({ model }) {
    unpackPlotly(model.get("gzipped"));
  },
};
