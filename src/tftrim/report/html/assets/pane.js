// One drawing of a graph, with pan, zoom, and scopes that open and close.

const FIRST_BOXES = 24;
const MAX_BOXES = 4000;
const READABLE_SCALE = 0.8;
const ZOOM_STEP = 1.3;
const DRAG_PIXELS = 4;

class Pane {
  constructor(element, onSelect) {
    this.canvas = element.querySelector("svg");
    this.count = element.querySelector(".count");
    this.sizes = element.querySelector(".sizes");
    this.onSelect = onSelect;
    this.renewTabStop = oneTabStop(this.canvas, ".box");
    for (const button of element.querySelectorAll("button")) button.onclick = () => this[button.dataset.action]();
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.canvas.addEventListener("pointerdown", () => (this.dragged = 0));
    this.canvas.addEventListener("pointermove", (event) => this.drag(event));
  }

  show({ nodes, tree, ops, legend }) {
    Object.assign(this, { nodes, root: makeBox(["", tree], nodes), selected: null });
    this.root.isOpen = true;
    this.count.textContent = counted(ops, "op");
    this.sizes.replaceChildren(...legend.map((line) => html("li", {}, line)));
    this.openWithin(FIRST_BOXES);
  }

  openAll() {
    this.openWithin(MAX_BOXES);
  }

  closeAll() {
    this.openWithin(0);
  }

  // Opens scopes level by level while the boxes stay within the limit. One that holds nearly all is opened anyway.
  openWithin(limit) {
    let count = this.root.children.length;
    const scopes = this.root.children.filter((box) => box.children);
    for (const scope of scopes) {
      const isBulk = limit > 0 && scope.ops > 0.8 * this.root.ops;
      scope.isOpen = scope.parent.isOpen && (isBulk || count + scope.children.length <= limit);
      if (scope.isOpen) count += scope.children.length - 1;
      scopes.push(...scope.children.filter((box) => box.children));
    }
    this.draw();
    this.fit(READABLE_SCALE);
  }

  // Opens the scopes around a node and brings it to the middle. With none, just ends the selection.
  reveal(node) {
    this.selected = node?.box;
    if (this.selected) for (const scope of ancestry(this.selected.parent)) scope.isOpen = true;
    this.draw();
    if (this.selected) this.centre(this.selected);
  }

  centre(box) {
    const { x, y } = box.isOpen ? cornerOf(box) : topOf(box);
    const { width, height } = this.canvas.getBoundingClientRect();
    const scale = Math.max(this.view.scale, READABLE_SCALE);
    this.move(width / 2 - x * scale, height / 2 - y * scale, scale);
  }

  // The drawing follows the keyboard's focus.
  keepInSight(box) {
    const [title, frame] = [box.element.querySelector("text"), this.canvas].map((each) => each.getBoundingClientRect());
    const isInSight = title.left >= frame.left && title.right <= frame.right && title.top >= frame.top && title.bottom <= frame.bottom;
    if (!isInSight && box.element.matches(":focus-visible")) this.centre(box);
  }

  press(event, box) {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    this.activate(box);
  }

  // A scope keeps its place on the screen as it opens or closes.
  activate(box) {
    const { x, y, scale } = this.view;
    const before = topOf(box);
    if (box.node) this.selected = box;
    else box.isOpen = !box.isOpen;
    this.draw();
    const after = topOf(box);
    this.move(x + (before.x - after.x) * scale, y + (before.y - after.y) * scale, scale);
    if (!box.node && !box.isOpen && this.view.y + after.y * scale < 0) this.move(this.view.x, PADDING - after.y * scale, scale);
    box.element.focus({ preventScroll: true });
    if (box.node) this.onSelect(box.node);
  }

  fit(leastScale = 0) {
    const { width, height } = this.canvas.getBoundingClientRect();
    const scale = Math.max(leastScale, Math.min(1, width / this.root.width, height / this.root.height));
    const isTooWide = this.root.width * scale > width + 1;
    const middle = isTooWide ? topOf(this.root.children.reduce((a, b) => (b.y < a.y ? b : a))).x : this.root.width / 2;
    this.move(width / 2 - middle * scale, Math.max(0, (height - this.root.height * scale) / 2), scale);
  }

  zoomIn() {
    this.zoom(ZOOM_STEP);
  }

  zoomOut() {
    this.zoom(1 / ZOOM_STEP);
  }

  zoom(factor, aroundX = this.canvas.clientWidth / 2, aroundY = this.canvas.clientHeight / 2) {
    const { x, y, scale } = this.view;
    const ratio = Math.min(3, Math.max(0.002, scale * factor)) / scale;
    this.move(aroundX - (aroundX - x) * ratio, aroundY - (aroundY - y) * ratio, scale * ratio);
  }

  // The plain wheel is left to the page. A pinch arrives as a wheel with Ctrl.
  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = this.canvas.getBoundingClientRect();
    this.zoom(ZOOM_STEP ** Math.max(-1, Math.min(1, -event.deltaY / 30)), event.clientX - left, event.clientY - top);
  }

  drag(event) {
    if (event.buttons !== 1) return;
    this.dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    // Once captured, the pointer's release is no click on a box.
    if (this.dragged > DRAG_PIXELS) this.canvas.setPointerCapture(event.pointerId);
    this.move(this.view.x + event.movementX, this.view.y + event.movementY, this.view.scale);
  }

  move(x, y, scale) {
    this.view = { x, y, scale };
    this.canvas.firstChild.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  draw() {
    layOut(this.root, routeEdges(this.nodes));
    if (!this.canvas.firstChild) this.canvas.append(svg("g", {}));
    this.canvas.firstChild.replaceChildren(this.drawInside(this.root));
    this.renewTabStop(this.selected?.element?.isConnected ? this.selected.element : null);
  }

  drawInside(scope) {
    const boxes = scope.children.map((box) =>
      svg("g", { transform: `translate(${box.x} ${box.y})` }, this.drawBox(box), box.isOpen ? this.drawInside(box) : drawShapes(box)),
    );
    return svg("g", {}, scope.routes.map(drawRoute), boxes);
  }

  drawBox(box) {
    const kind = box.node ? (box.node.outcome ?? "kept") : box.isOpen ? "scope open" : "scope";
    const attributes = {
      class: `box ${kind} ${box === this.selected ? "selected" : ""}`,
      role: "button",
      ...(box.node ? {} : { "aria-expanded": box.isOpen }),
      onclick: () => this.activate(box),
      onkeydown: (event) => this.press(event, box),
      onfocus: () => this.keepInSight(box),
    };
    box.element = svg("g", attributes, svg("title", {}, box.node?.name ?? box.label), drawFace(box));
    return box.element;
  }
}

function cornerOf(box) {
  return ancestry(box).slice(1).reduce((sum, each) => ({ x: sum.x + each.x, y: sum.y + each.y }), { x: 0, y: 0 });
}

function topOf(box) {
  const { x, y } = cornerOf(box);
  return { x: x + box.width / 2, y };
}

function drawFace(box) {
  const { width, height, node } = box;
  const [title, minor] = captionsOf(box);
  const frame = svg("rect", { class: "frame", width, height, rx: node && node.role !== "op" ? height / 2 : 6 });
  if (box.isOpen) return [frame, svg("text", { class: "title", x: 8, y: 15 }, title)];
  return [
    frame,
    svg("text", { class: "title", x: width / 2, y: 15 }, node ? shorten(title) : title),
    svg("text", { class: "minor", x: width / 2, y: 27 }, shorten(minor)),
    node ? [] : drawShares(box),
  ];
}

// A bar along the bottom of a closed scope, split by the outcomes of the nodes inside.
function drawShares({ outcomes, width, height }) {
  const unit = (width - 10) / [...outcomes.values()].reduce((a, b) => a + b);
  let x = 5;
  return [...outcomes].sort().map(([outcome, count]) => {
    x += count * unit;
    return svg("rect", { class: `share ${outcome}`, x: x - count * unit, y: height - 5, width: count * unit, height: 3 });
  });
}

function drawShapes({ shapes, lines, room, width, height }) {
  if (!lines.length) return [];
  return svg(
    "g",
    { class: "label", transform: `translate(${width / 2} ${height + 5})` },
    svg("title", {}, shapes.join("\n")),
    svg("rect", { x: -room / 2, width: room, height: lines.length * LINE_HEIGHT, rx: 3 }),
    lines.map((line, index) => svg("text", { class: "minor", y: 9 + index * LINE_HEIGHT }, line)),
  );
}

function drawRoute({ points, isControl, to }) {
  const steps = points.slice(1).map(([x, y], index) => {
    const [lastX, lastY] = points[index];
    const middle = (y + lastY) / 2;
    return x === lastX ? `V${y}` : `C${lastX} ${middle} ${x} ${middle} ${x} ${y}`;
  });
  const line = svg("path", { class: isControl ? "edge control" : "edge", d: `M${points[0].join(" ")}${steps.join("")}` });
  return to && !to.isOpen ? [line, svg("path", { class: "arrow", d: `M${points.at(-1).join(" ")}l-3.5 -5h7z` })] : line;
}
