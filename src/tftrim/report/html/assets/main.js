// Read the page's data, and keep the drawings, the details and the tables in step.
// A signature has the sides `before` and `after`, or just `model`.

const { signatures, meanings } = JSON.parse(byId("data").textContent);
const panes = Object.fromEntries([...document.querySelectorAll(".pane")].map((pane) => [pane.id, new Pane(pane, follow)]));
const isComparison = "after" in panes;
const outcomes = Object.keys(OUTCOME_WORDS).map((each) => [each, each]);
const nodeTable = isComparison && new SearchTable(byId("nodes"), [["", "Any outcome"], ...outcomes]);
const tensorTable = new SearchTable(byId("tensors"), isComparison ? [["after", "After"], ["before", "Before"]] : []);
const renewDetails = oneTabStop(byId("details"), "button");
let shown = null;

// Turns indices into references, in both directions.
function linkNodes(signature) {
  for (const [side, { nodes }] of Object.entries(signature)) {
    nodes.forEach((node, index) => Object.assign(node, { side, index, users: [] }));
    for (const node of nodes) {
      node.sources = node.inputs.map(([index, port]) => ({ producer: nodes[index], port }));
      if (node.role !== "call") for (const { producer } of node.sources) producer.users.push(node);
    }
  }
  if (!isComparison) return;
  for (const node of signature.after.nodes) Object.assign(node, { outcome: "new", forebears: [] });
  for (const node of signature.before.nodes.filter((each) => each.heir !== null)) {
    node.now = signature.after.nodes[node.heir];
    node.now.forebears.push(node);
    if (["kept", "edited"].includes(node.outcome)) Object.assign(node.now, { outcome: node.outcome, former: node });
  }
}

// Weights and calls have no box, so a node that uses the weight, or that gives the call's result, is shown.
function drawnFor(node, nodes) {
  let drawn = node;
  for (let hops = 0; drawn && !drawn.box && hops < 3; hops++) {
    drawn = drawn.role === "call" ? nodes[drawn.controls.at(-1)] : drawn.users[0];
  }
  return drawn;
}

function reveal(side, node) {
  panes[side].reveal(drawnFor(node, panes[side].nodes));
}

function describe(node) {
  byId("details").replaceChildren(describeNode(node, meanings, select));
  renewDetails();
}

// Describes the node, and shows its counterpart in the other drawing.
function follow(node) {
  describe(node);
  if (node.side === "before") reveal("after", node.now);
  if (node.side === "after") reveal("before", node.former ?? node.forebears.findLast((each) => each.op === node.op) ?? node.forebears.at(-1));
}

function select(node) {
  reveal(node.side, node);
  follow(node);
  byId("details").focus({ preventScroll: true });
  byId("graphs").scrollIntoView({ block: "nearest" });
}

function showSignature(chosen) {
  if (chosen === shown) return;
  byId("signature").selectedIndex = shown = chosen;
  const signature = signatures[chosen];
  for (const [side, pane] of Object.entries(panes)) pane.show(signature[side]);
  if (isComparison) nodeTable.show(nodeRows(signature.before.nodes, signature.after.nodes, select));
  tensorTable.show(tensorRows(Object.values(signature).flatMap((side) => side.nodes), select));
  describe(null);
  for (const part of document.querySelectorAll("[data-signature]")) part.hidden = part.dataset.signature !== `${chosen}`;
}

// The address names the signature, so that Back, reloading and a passed-on link all show the same one.
function showAddressed() {
  const chosen = Number(location.hash.replace("#signature-", ""));
  if (signatures.length) showSignature(chosen in signatures ? chosen : 0);
}

function chooseSignature(chosen) {
  if (chosen !== shown) location.hash = `signature-${chosen}`;
  showSignature(chosen);
}

// A rule may have applied only in another signature.
function showRule(rule) {
  const hasRule = (signature) => Object.values(signature).some(({ nodes }) => nodes.some((node) => node.steps.includes(rule)));
  if (!hasRule(signatures[shown])) chooseSignature(signatures.findIndex(hasRule));
  nodeTable.search(rule);
}

function startSearch() {
  (nodeTable || tensorTable).input.focus();
}

signatures.forEach(linkNodes);
byId("signature").onchange = (event) => chooseSignature(event.target.selectedIndex);
byId("search").onclick = startSearch;
addEventListener("hashchange", showAddressed);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  startSearch();
});
if (isComparison) {
  oneTabStop(byId("rules"), "button");
  for (const button of byId("rules").querySelectorAll("button")) button.onclick = () => showRule(button.textContent);
}
showAddressed();
