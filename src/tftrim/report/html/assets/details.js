// Describe the selected node: what became of it, or where it came from.

const MAX_LISTED = 100;

const OUTCOME_WORDS = {
  kept: "The same op, with the same attrs.",
  edited: "Still there, but a rule changed its op, attrs or inputs.",
  inlined: "The nodes of its function took its place.",
  replaced: "Another node does its work.",
  folded: "It became part of another node.",
  removed: "Nothing does its work any more.",
  new: "Made by a rewrite.",
};

function nodeLink(node, onSelect, text = node.name) {
  return html("button", { class: "link name", onclick: () => onSelect(node) }, text);
}

function outcomeBadge(node) {
  return html("span", { class: `outcome ${node.outcome}` }, node.outcome);
}

function describeNode(node, meanings, onSelect) {
  if (!node) {
    const hint = "Click a scope to open it, and a node to learn more. Drag to pan; Ctrl + wheel zooms. Arrow keys and Enter work too.";
    return html("p", { class: "old" }, hint);
  }
  const mention = (other, remark = other.op) => [nodeLink(other, onSelect), " ", html("span", { class: "old" }, remark)];
  const steps = node.former?.steps ?? node.steps ?? [];
  const facts = {
    Node: [[html("span", { class: "name" }, node.name), ` ${node.op}`, node.function ? `, in function ${node.function}` : ""]],
    Outcome: node.outcome ? [[outcomeBadge(node), " ", OUTCOME_WORDS[node.outcome]]] : [],
    By: steps.map((step) => [html("code", {}, step), " ", html("span", { class: "old" }, meanings[step] ?? "")]),
    Now: node.now ? [mention(node.now)] : [],
    "Stands for": (node.forebears ?? []).map((each) => mention(each)),
    Inputs: node.sources.map(({ producer, port }) => mention(producer, `${producer.op}, ${producer.tensors[port].join(" ")}`)),
    Outputs: node.tensors.map((tensor) => html("span", { class: "shape" }, tensor.join(" "))),
  };
  const rows = Object.entries(facts).filter(([, lines]) => lines.length);
  return html("dl", {}, rows.map(([term, lines]) => [html("dt", {}, term), html("dd", {}, listed(lines))]));
}

function listed(lines) {
  const more = lines.length > MAX_LISTED ? [`and ${lines.length - MAX_LISTED} more`] : [];
  return [...lines.slice(0, MAX_LISTED), ...more].map((line) => html("div", {}, line));
}
