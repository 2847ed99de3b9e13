// A drawing or a table is one stop for Tab, and the arrow keys move inside it.

const KEY_STEPS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1, Home: -Infinity, End: Infinity };

// Gives a function to call whenever the items have been made anew, with the one at which Tab should stop.
function oneTabStop(container, selector) {
  const items = () => [...container.querySelectorAll(selector)];
  const stopAt = (chosen) => items().forEach((item, index) => (item.tabIndex = (chosen ? item === chosen : !index) ? 0 : -1));
  container.addEventListener("focusin", ({ target }) => target.matches(selector) && stopAt(target));
  container.addEventListener("keydown", (event) => {
    const all = items();
    const index = all.indexOf(event.target);
    if (index < 0 || !(event.key in KEY_STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    all[Math.max(0, Math.min(all.length - 1, index + KEY_STEPS[event.key]))].focus({ preventScroll: container.matches("svg") });
  });
  stopAt();
  return stopAt;
}
