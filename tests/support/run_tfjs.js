// Each line of stdin is [MODEL_JSON, {key: {dtype, shape, values}}]. Prints the outputs in that form, or an error's text.
const fs = require("fs");
const path = require("path");
const readline = require("readline");
const tf = require("@tensorflow/tfjs");

async function run(file, feed) {
  const json = JSON.parse(fs.readFileSync(file));
  const artifacts = await tf.io.getModelArtifactsForJSON(json, async (manifest) => {
    const shards = manifest.flatMap((group) => group.paths);
    const bytes = Buffer.concat(shards.map((name) => fs.readFileSync(path.join(path.dirname(file), name))));
    return [tf.io.getWeightSpecs(manifest), new Uint8Array(bytes).buffer];
  });
  const model = await tf.loadGraphModel(tf.io.fromMemory(artifacts));
  const tensor = (x) => tf.tensor(x.values.map(x.dtype === "string" ? String : Number), x.shape, x.dtype);
  const inputs = Object.entries(feed).map(([key, x]) => [key, tensor(x)]);
  const keys = Object.keys(json.signature.outputs);
  const results = [await model.executeAsync(Object.fromEntries(inputs), keys)].flat();
  const describe = (y) => ({ dtype: y.dtype, shape: y.shape, values: [...y.dataSync()].map(String) });
  return Object.fromEntries(results.map((y, i) => [keys[i], describe(y)]));
}

async function main() {
  tf.enableProdMode();
  await tf.setBackend("cpu");
  for await (const line of readline.createInterface(process.stdin)) {
    console.log(JSON.stringify(await run(...JSON.parse(line)).catch(String)));
  }
}

main();
