// Shows the HTML that Python renders, and sends clicks and forms back. It knows nothing about models.

// Updating in place keeps what the user has typed, opened, focused and scrolled to.
function patchChildren(parent, wanted) {
  const fresh = [...wanted.childNodes];
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  fresh.forEach((node, position) => {
    const old = parent.childNodes[position];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) old.replaceWith(node);
    else if (node.nodeType === Node.TEXT_NODE) old.data = node.data;
    else patchElement(old, node);
  });
}

function patchElement(old, node) {
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, node);
}

function render({ model, el }) {
  const root = el.appendChild(document.createElement("div"));
  root.className = "nbm-panel";
  root.dataset.lmSuppressShortcuts = "true";
  const closeMenus = (except) => {
    for (const menu of root.querySelectorAll(".nbm-menu[open]")) menu.open = menu.contains(except);
  };
  const closeOnOutsidePress = (event) => closeMenus(event.composedPath()[0]);
  const send = (form, submitter) => {
    model.send({ action: form.dataset.submit, fields: Object.fromEntries(new FormData(form, submitter)) });
  };
  const alert = () => root.querySelector(".nbm-status[role=alert]");
  const draw = () => {
    const template = document.createElement("template");
    template.innerHTML = model.get("html");
    const [first, warned] = [root.firstChild, alert()];
    patchChildren(root, template.content);
    if (root.firstChild !== first) el.closest(".nbm-page")?.scrollTo(0, 0);
    // The click that led to an error or a question may have been far below it.
    if (!warned && el.closest(".nbmodel-workbench")?.matches(":hover")) alert()?.scrollIntoView({ block: "nearest" });
  };

  root.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button?.dataset.click) model.send({ action: button.dataset.click, fields: {} });
    if (button?.dataset.reveal) {
      el.closest(".nbmodel-workbench")?.querySelector(button.dataset.reveal)?.scrollIntoView({ behavior: "smooth" });
    }
  });
  root.addEventListener("change", ({ target: { form } }) => {
    if (!form || !("live" in form.dataset)) return;
    send(form, null);
    // A live field shows only what Python has accepted.
    form.reset();
  });
  root.addEventListener("submit", (event) => {
    event.preventDefault();
    send(event.target, event.submitter);
    closeMenus(null);
  });
  // Inside a cell, JupyterLab cancels the input event by which Enter would submit a form.
  root.addEventListener("keydown", (event) => {
    const field = event.target;
    if (event.key !== "Enter" || event.isComposing || !field.matches("form input")) return;
    event.preventDefault();
    if ("live" in field.form.dataset) {
      field.blur();
      field.focus();
    } else field.form.requestSubmit();
  });
  document.addEventListener("pointerdown", closeOnOutsidePress);
  model.on("change:html", draw);
  draw();
  return () => {
    document.removeEventListener("pointerdown", closeOnOutsidePress);
    model.off("change:html", draw);
  };
}

export default { render };
