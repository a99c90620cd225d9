import { button, element } from "../../figures/web/dom.js";
import { searchBox, toolbarOf } from "../../figures/web/toolbar.js";
import { Viewer } from "../../figures/web/viewer.js";
import { borrowPlotly } from "./borrow.js";

function fullScreenButton(el) {
  return button("Full screen", "Fill the screen, or go back (Escape)", () => {
    if (document.fullscreenElement) document.exitFullscreen();
    else (el.closest(".nbmodel-workbench") ?? el).requestFullscreen();
  });
}

async function render({ model, el }) {
  const Plotly = await borrowPlotly(model);
  const ask =
    (action) =>
    (...args) =>
      model.send({ action, args });
  const menu = (action, ariaLabel) =>
    element("select", { ariaLabel, title: ariaLabel, onchange: ({ target }) => ask(action)(target.value || null) });
  const menus = { focus: menu("show_only", "Which nodes to show"), color: menu("color", "What the colours stand for") };
  const search = searchBox(ask("search"), ask("step"));
  const toolbar = toolbarOf(search, Object.values(menus), {
    fold: () => ask("fold")(),
    unfold: () => ask("unfold")(),
    fit: () => viewer.fit(),
  });
  const message = element("div", { className: "nbg-message", role: "status" });
  const root = el.appendChild(element("div"));
  el.classList.add("nbmodel-graph-view");
  const viewer = new Viewer(Plotly, root, toolbar, {
    select: ask("select"),
    setOpen: ask("set_open"),
    showMinor: ask("show_minor"),
    onSearchKey: () => search.field.focus(),
  });
  toolbar.after(message);
  if (document.fullscreenEnabled) viewer.trail.append(fullScreenButton(el));

  function showControls() {
    const controls = model.get("_controls");
    search.report(controls.search);
    message.textContent = controls.message;
    message.hidden = !controls.message;
    root.ariaBusy = controls.isBusy;
    for (const [name, select] of Object.entries(menus)) {
      const { options, value } = controls[name];
      select.replaceChildren(...options.map(([value, text, disabled]) => element("option", { value, disabled }, text)));
      select.value = value;
    }
  }

  const updates = {
    _picture: () => model.get("_picture").ids && viewer.show(model.get("_picture")),
    _pointed: () => viewer.point(model.get("_pointed")),
    _controls: showControls,
  };
  // One message may change several of these, and the picture must be taken in first.
  const seen = {};
  function update() {
    for (const [name, apply] of Object.entries(updates)) {
      if (seen[name] !== model.get(name)) apply();
      seen[name] = model.get(name);
    }
  }
  for (const name in updates) model.on(`change:${name}`, update);
  update();
  return () => viewer.dispose();
}

export default { render };
