// Runs the model in each folder of the given folder, and prints the values called y0, y1, ... as JSON.
const fs = require("fs");
const path = require("path");
const tf = require("@tensorflow/tfjs-core");
const { loadGraphModel } = require("@tensorflow/tfjs-converter");
require("@tensorflow/tfjs-backend-cpu");

async function run(folder) {
  const read = (name) => fs.readFileSync(path.join(folder, name));
  const { modelTopology, weightsManifest: [{ paths, weights }] } = JSON.parse(read("model.json"));
  const weightData = new Uint8Array(Buffer.concat(paths.map(read))).buffer;
  const model = await loadGraphModel(tf.io.fromMemory({ modelTopology, weightSpecs: weights, weightData }));
  const feed = Object.entries(JSON.parse(read("feed.json"))).map(([name, values]) => [name, tf.tensor(values)]);
  const names = modelTopology.node.map((node) => node.name).filter((name) => /^y\d$/.test(name));
  return [await model.executeAsync(Object.fromEntries(feed), names)].flat();
}

async function main(root) {
  const results = {};
  for (const key of fs.readdirSync(root)) {
    const outputs = await run(path.join(root, key)).catch((error) => {
      throw new Error(`${key}: ${error}`);
    });
    outputs.forEach((y, at) => {
      const data = Array.from(y.dataSync(), (value) => (Number.isFinite(value) ? value : String(value)));
      results[`${key}/${at}`] = { dtype: y.dtype, shape: y.shape, data };
    });
  }
  process.stdout.write(JSON.stringify(results));
}

tf.enableProdMode();
main(process.argv[2]);
