// An element with these properties and children. Strings become text, never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, title, onclick) {
  return element("button", { type: "button", title, onclick }, text);
}
