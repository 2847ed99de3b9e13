// The searchable tables. A row has a `kind` for the menu, the `text` that is searched, and a function for its `cells`.

const PAGE_ROWS = 100;

class SearchTable {
  // `choices` are the menu's [kind, label] pairs. The empty kind shows every row.
  constructor(element, choices) {
    this.element = element;
    [this.menu, this.input, this.more] = ["select", "input", "footer button"].map((each) => element.querySelector(each));
    this.menu.append(...choices.map(([value, label]) => html("option", { value }, label)));
    this.menu.onchange = this.input.oninput = () => this.draw(PAGE_ROWS);
    this.menu.hidden = !choices.length;
    this.more.onclick = () => this.showMore();
    this.labels = [...element.querySelectorAll("th")].map((each) => each.textContent);
    this.renewTabStop = oneTabStop(element.querySelector("table"), "button");
  }

  showMore() {
    const first = this.limit;
    this.draw(first * 4);
    this.element.querySelector("tbody").rows[first].querySelector("button").focus();
  }

  show(rows) {
    this.rows = rows;
    this.draw(PAGE_ROWS);
  }

  search(text) {
    this.menu.selectedIndex = 0;
    this.input.value = text;
    this.draw(PAGE_ROWS);
    this.input.focus({ preventScroll: true });
    this.element.scrollIntoView({ block: "nearest" });
  }

  draw(limit) {
    this.limit = limit;
    const words = this.input.value.toLowerCase().split(/\s+/);
    const kind = this.menu.value;
    const found = this.rows.filter((row) => (!kind || row.kind === kind) && words.every((word) => row.text.includes(word)));
    const makeCell = (content, column) => html("td", column ? { "data-label": this.labels[column] } : {}, content);
    const rows = found.slice(0, limit).map((row) => html("tr", {}, row.cells().map(makeCell)));
    this.element.querySelector("tbody").replaceWith(html("tbody", {}, rows));
    this.renewTabStop();
    this.more.hidden = found.length <= limit;
    const shown = this.more.hidden ? "" : `The first ${limit.toLocaleString("en")} of `;
    this.element.querySelector("[role=status]").textContent = shown + counted(found.length, "row");
  }
}

// What computes comes before the weights, and those before what the outputs never needed.
function byInterest(nodes) {
  const lateness = (node) => ["weight", "unneeded"].indexOf(node.role);
  return nodes.toSorted((a, b) => lateness(a) - lateness(b));
}

// The original nodes, and then the new ones.
function nodeRows(before, after, onSelect) {
  const made = after.filter((node) => node.outcome === "new" && node.role !== "unneeded");
  return [...byInterest(before), ...byInterest(made)].map((node) => {
    const [old, now] = node.side === "before" ? [node, node.now] : [null, node];
    return {
      kind: node.outcome,
      text: [old?.name, node.op, node.outcome, ...node.steps, now?.name, now?.op].join(" ").toLowerCase(),
      cells: () => [
        old ? nodeLink(old, onSelect) : [],
        node.op,
        outcomeBadge(node),
        node.steps.map((step, index) => [index ? ", " : [], html("span", { class: "rule" }, step)]),
        now ? [nodeLink(now, onSelect), now.op === node.op ? [] : [" ", html("span", { class: "old" }, now.op)]] : [],
      ],
    };
  });
}

function tensorRows(nodes, onSelect) {
  return byInterest(nodes).flatMap((node) =>
    node.tensors.map(([dtype, shape], port) => ({
      kind: node.side,
      text: `${node.name}:${port} ${node.op} ${dtype} ${shape}`.toLowerCase(),
      cells: () => [nodeLink(node, onSelect, `${node.name}:${port}`), node.op, dtype, html("span", { class: "shape" }, shape)],
    })),
  );
}
