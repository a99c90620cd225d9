// Turns the gzipped bundle into the plotly.js library, once a page.

export function unpackPlotly(gzipped) {
  globalThis.nbmodelPlotly ??= evaluatePlotly(gzipped);
  return globalThis.nbmodelPlotly;
}

async function evaluatePlotly(gzipped) {
  const stream = new Blob([gzipped]).stream().pipeThrough(new DecompressionStream("gzip"));
  const source = await new Response(stream).blob();
  // The bundle sets window.Plotly, which may belong to another extension.
  const before = "const module = { exports: {} }, theirs = window.Plotly;\n";
  const after = "\nwindow.Plotly = theirs; export default module.exports;";
  const url = URL.createObjectURL(new Blob([before, source, after], { type: "text/javascript" }));
  try {
    return (await import(url)).default;
  } finally {
    URL.revokeObjectURL(url);
  }
}
