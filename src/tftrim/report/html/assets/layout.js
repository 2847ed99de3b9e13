// A layered layout, from top to bottom. Each open scope is laid out first, and is then one box of the scope around it.
// A slot is a place in a layer: for a box, for a long edge that passes, or for an edge at the scope's border.

const CHARACTER_WIDTH = 6.7;
const MAX_CHARACTERS = 34;
const BOX_HEIGHT = 36;
const LAYER_GAP = 38;
const LABEL_DROP = 18;
const LINE_HEIGHT = 12;
const LINE_CHARACTERS = 40;
const SLOT_GAP = 14;
const PADDING = 14;
const TITLE_HEIGHT = 24;
const SWEEPS = 4;

function shorten(text) {
  return text.length > MAX_CHARACTERS ? `…${text.slice(1 - MAX_CHARACTERS)}` : text;
}

function captionsOf(box) {
  return box.node ? [box.node.op, box.label] : [`${box.isOpen ? "−" : "+"} ${shorten(box.label)}`, counted(box.ops, "op")];
}

function textWidth(text) {
  return Math.min(text.length, MAX_CHARACTERS + 2) * CHARACTER_WIDTH;
}

// A shape is never cut. A line ends after a size where it can, and else at any space.
function wrapped(text) {
  const parts = text.split(/(?<=,) /).flatMap((size) => (size.length > LINE_CHARACTERS ? size.split(" ") : size));
  const lines = [];
  for (const part of parts) {
    if (lines.length && lines.at(-1).length + part.length < LINE_CHARACTERS) lines.push(`${lines.pop()} ${part}`);
    else lines.push(part);
  }
  return lines;
}

// What a closed box's shape needs beyond one line.
function extraDrop(box) {
  return box.isOpen ? 0 : Math.max(0, box.lines.length - 1) * LINE_HEIGHT;
}

// Sets the scope's size and `routes`, and on each child its size and its `x` and `y` within the scope.
function layOut(scope, edges) {
  for (const box of scope.children) {
    if (box.isOpen) layOut(box, edges);
    else measure(box, edges.shapesFrom(box));
  }
  const links = edges.linksIn(scope);
  const { layers, chains } = fillLayers(scope.children, links);
  orderLayers(layers);
  placeAcross(layers);
  Object.assign(scope, placeDown(layers, scope.parent ? textWidth(captionsOf(scope)[0]) : 0), { room: 0 });
  for (const { box, x, top } of layers.flat().filter((slot) => slot.box)) Object.assign(box, { x: x - box.width / 2, y: top });
  scope.ports = new Map([...layers[0], ...layers.at(-1)].map((slot) => [slot.source, slot.x]));
  scope.routes = links.map((link, index) => ({ ...link, points: pointsOf(link, chains[index], scope.height) }));
}

function measure(box, shapes) {
  box.shapes = shapes;
  box.lines = shapes.length ? wrapped(shapes.length > 1 ? `${shapes[0]} +${shapes.length - 1}` : shapes[0]) : [];
  box.width = largest(captionsOf(box).map(textWidth), 44) + 16;
  box.height = BOX_HEIGHT;
  box.room = largest(box.lines.map((line) => line.length)) * CHARACTER_WIDTH * 0.92;
}

// The layer of each box, from 1: as early as its inputs allow, then later where that shortens more edges than it stretches.
function rankBoxes(boxes, links) {
  const [inputs, users] = [0, 1].map(() => new Map(boxes.map((box) => [box, []])));
  const inner = links.filter((link) => link.from && link.to);
  for (const { from, to } of inner) users.get(from).push(to);
  const order = reversePostorder(boxes, users);
  const position = new Map(order.map((box, index) => [box, index]));
  for (const [box, after] of users) users.set(box, after.filter((user) => position.get(user) > position.get(box)));
  for (const [box, after] of users) for (const user of after) inputs.get(user).push(box);
  const rank = new Map();
  for (const box of order) rank.set(box, largest(inputs.get(box).map((each) => rank.get(each))) + 1);
  for (const box of order.reverse()) {
    const later = users.get(box).map((each) => rank.get(each));
    if (later.length > inputs.get(box).length) rank.set(box, Math.min(...later) - 1);
  }
  return rank;
}

// An order in which only the edges that close a cycle point backwards.
function reversePostorder(boxes, users) {
  const order = [];
  const seen = new Set();
  const visit = (box) => {
    if (seen.has(box)) return;
    seen.add(box);
    users.get(box).forEach(visit);
    order.unshift(box);
  };
  boxes.forEach(visit);
  return order;
}

// The layers of slots, and the slots through which each link runs. Edges from one source share their way.
function fillLayers(boxes, links) {
  const rank = rankBoxes(boxes, links);
  const layers = Array.from({ length: largest([...rank.values()]) + 2 }, () => []);
  const addSlot = (layer, content) => {
    layers[layer].push({ layer, width: 0, above: new Set(), below: new Set(), ...content });
    return layers[layer].at(-1);
  };
  const ofBox = new Map(boxes.map((box) => [box, addSlot(rank.get(box), { box, width: Math.max(box.width, box.room) })]));
  const trunks = new Map();
  const chains = links.map(({ from, to, source }) => {
    const passing = (layer) => ensure(ensure(trunks, source, () => new Map()), layer, () => addSlot(layer, { source }));
    const first = from ? ofBox.get(from) : passing(0);
    const last = to ? ofBox.get(to) : passing(layers.length - 1);
    const chain = [first];
    for (let layer = first.layer + 1; layer < last.layer; layer++) chain.push(passing(layer));
    for (let layer = first.layer; layer >= last.layer; layer--) chain.push(addSlot(layer, { isBackward: true }));
    chain.push(last);
    chain.slice(1).forEach((slot, index) => join(chain[index], slot));
    return chain;
  });
  return { layers, chains };
}

function join(one, other) {
  const [upper, lower] = one.layer < other.layer ? [one, other] : [other, one];
  if (upper.layer === lower.layer) return;
  upper.below.add(lower);
  lower.above.add(upper);
}

// Visits the layers downwards and upwards in turn, with the side on which the neighbours have just been settled.
function sweep(layers, visit) {
  for (let turn = 0; turn < SWEEPS; turn++) {
    for (const layer of layers) visit(layer, "above");
    for (const layer of layers.toReversed()) visit(layer, "below");
  }
}

function middleOf(neighbours, otherwise) {
  const xs = [...neighbours].map((slot) => slot.x).sort((a, b) => a - b);
  return xs.length ? (xs[(xs.length - 1) >> 1] + xs[xs.length >> 1]) / 2 : otherwise;
}

// Fewer edges cross when each slot is sorted by where its neighbours are.
function orderLayers(layers) {
  const number = (layer) => layer.forEach((slot, index) => (slot.x = (index + 0.5) / layer.length));
  layers.forEach(number);
  sweep(layers, (layer, side) => {
    for (const slot of layer) slot.wish = middleOf(slot[side], slot.x);
    number(layer.sort((a, b) => a.wish - b.wish));
  });
}

function placeAcross(layers) {
  for (const layer of layers) pack(layer, layer.map(() => 0));
  sweep(layers, (layer, side) => pack(layer, layer.map((slot) => middleOf(slot[side], slot.x))));
  sweep(layers, (layer) => pack(layer, layer.map((slot) => middleOf([...slot.above, ...slot.below], slot.x))));
}

// Puts the slots in order as near to their wishes as they fit: slots that would overlap move as one block.
function pack(layer, wishes) {
  const blocks = [];
  let taken = 0;
  layer.forEach((slot, index) => {
    slot.x = taken + slot.width / 2;
    taken += slot.width + SLOT_GAP;
    let block = { slots: [slot], pull: wishes[index] - slot.x };
    while (blocks.length && shiftOf(blocks.at(-1)) > shiftOf(block)) {
      const left = blocks.pop();
      block = { slots: left.slots.concat(block.slots), pull: left.pull + block.pull };
    }
    blocks.push(block);
  });
  for (const block of blocks) for (const slot of block.slots) slot.x += shiftOf(block);
}

function shiftOf(block) {
  return block.pull / block.slots.length;
}

// Moves the slots inside the scope's padding, and gives the scope's size.
function placeDown(layers, titleWidth) {
  const slots = layers.flat();
  if (!slots.length) return { width: 1, height: 1 };
  const left = -largest(slots.map((slot) => slot.width / 2 - slot.x), -Infinity);
  const span = largest(slots.map((slot) => slot.x + slot.width / 2 - left));
  const width = Math.max(span, titleWidth) + 2 * PADDING;
  let top = TITLE_HEIGHT - (layers[0].length ? LABEL_DROP : LAYER_GAP);
  for (const layer of layers) {
    const bottom = top + largest(layer.map((slot) => (slot.box ? slot.box.height + extraDrop(slot.box) : 0)));
    for (const slot of layer) Object.assign(slot, { x: slot.x - left + (width - span) / 2, top, bottom });
    top = bottom + LAYER_GAP;
  }
  return { width, height: top - LAYER_GAP };
}

function pointsOf({ source }, chain, scopeHeight) {
  return chain.flatMap(({ box, x, top, bottom, isBackward }, index) => {
    const isFirst = index === 0;
    if (box) {
      const port = box.isOpen ? box.x + box.ports.get(source) : x;
      return isFirst ? [[port, top + box.height], [port, bottom + (box.isOpen ? 0 : LABEL_DROP)]] : [[port, top]];
    }
    if (isBackward) return [[x, bottom], [x, top]];
    return [[x, isFirst ? 0 : top], [x, index === chain.length - 1 ? scopeHeight : bottom]];
  });
}
