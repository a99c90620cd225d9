// The controls that the widget and the exported page share.
import { button, element } from "./dom.js";

const TYPING_PAUSE_MS = 250;

// A search field with its count and its two buttons. `search(query)` starts a search; `step(by)` moves through it.
export function searchBox(search, step) {
  const field = element("input", {
    type: "search",
    placeholder: "Search",
    title: "By name, operator, type or shape, as in: Conv 56x56",
    ariaLabel: "Search the graph",
  });
  const tally = element("output");
  const steps = [button("‹", "Previous match", () => step(-1)), button("›", "Next match", () => step(1))];
  let timer,
    searched = "";
  const start = () => {
    clearTimeout(timer);
    search((searched = field.value));
  };
  field.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(start, TYPING_PAUSE_MS);
  };
  field.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    if (field.value !== searched) start();
    else step(event.shiftKey ? -1 : 1);
  };
  const root = element("div", { className: "nbg-search" }, field, tally, ...steps);
  root.dataset.lmSuppressShortcuts = "true";

  function report({ query, at, total }) {
    if (document.activeElement !== field) field.value = searched = query;
    tally.textContent = !query.trim() ? "" : total ? `${at + 1} of ${total}` : "No match";
    for (const each of steps) each.hidden = !total;
  }

  report({ query: "", at: 0, total: 0 });
  return { root, field, report };
}

export function toolbarOf(search, others, { fold, unfold, fit }) {
  return element(
    "div",
    { className: "nbg-toolbar" },
    search.root,
    ...others,
    button("Fold", "Fold the blocks", fold),
    button("Unfold", "Open every block", unfold),
    button("Fit", "Show the whole graph (f)", fit),
  );
}
