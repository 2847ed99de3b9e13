// The tree of name scopes, and the way of each edge through the scopes that are open. A box is one node or one scope.

// Sets `box` on each node that is drawn.
function makeBox([label, content], nodes) {
  if (!Array.isArray(content)) {
    const node = nodes[content];
    return (node.box = { label, node, outcomes: new Map([[node.outcome ?? "kept", 1]]), ops: node.role === "input" ? 0 : 1 });
  }
  const scope = { label, children: content.map((each) => makeBox(each, nodes)), isOpen: false, ops: 0, outcomes: new Map() };
  for (const child of scope.children) {
    child.parent = scope;
    scope.ops += child.ops;
    for (const [outcome, count] of child.outcomes) scope.outcomes.set(outcome, count + (scope.outcomes.get(outcome) ?? 0));
  }
  return scope;
}

// The boxes from the root down to this one.
function ancestry(box) {
  const path = [];
  for (let each = box; each; each = each.parent) path.unshift(each);
  return path;
}

function visibleAncestry(box) {
  const path = ancestry(box);
  return path.slice(0, path.findIndex((each) => !each.isOpen) + 1);
}

// For each open scope, the links between its children. An edge that crosses scopes is one link in each of them,
// whose `from` or `to` is null where it passes the border. `source` is the visible box at which the edge starts.
function routeEdges(nodes) {
  const paths = new Map(nodes.filter((node) => node.box).map((node) => [node, visibleAncestry(node.box)]));
  const links = new Map();
  const shapes = new Map();
  const connect = (producer, consumer, shape) => {
    const [up, down] = [paths.get(producer), paths.get(consumer)];
    if (!up || up.at(-1) === down.at(-1)) return;
    const source = up.at(-1);
    const add = (scope, from, to) => {
      const ofSource = ensure(ensure(links, scope, () => new Map()), source, () => new Map());
      ensure(ofSource, to, () => ({ from, to, source, isControl: true })).isControl &&= shape === undefined;
    };
    const fork = up.findIndex((box, depth) => box !== down[depth]);
    add(up[fork - 1], up[fork], down[fork]);
    for (let depth = fork + 1; depth < up.length; depth++) add(up[depth - 1], up[depth], null);
    for (let depth = fork + 1; depth < down.length; depth++) add(down[depth - 1], null, down[depth]);
    if (shape !== undefined) ensure(shapes, source, () => new Set()).add(shape);
  };
  for (const node of paths.keys()) {
    for (const { producer, port } of node.sources) connect(producer, node, producer.tensors[port][1]);
    for (const index of node.controls) connect(nodes[index], node);
    if (node.role === "output") {
      for (const [, shape] of node.tensors) ensure(shapes, paths.get(node).at(-1), () => new Set()).add(shape);
    }
  }
  return {
    linksIn: (scope) => [...(links.get(scope)?.values() ?? [])].flatMap((ofSource) => [...ofSource.values()]),
    shapesFrom: (box) => [...(shapes.get(box) ?? [])].sort((a, b) => b.length - a.length),
  };
}
