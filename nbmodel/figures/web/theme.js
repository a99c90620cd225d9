// Whether the page is dark: JupyterLab and VS Code say so on the body; a page of our own asks the system.

const systemDark = matchMedia("(prefers-color-scheme: dark)");

export function themeName() {
  const { jpThemeLight, vscodeThemeKind, followSystem } = document.body.dataset;
  const dark = jpThemeLight === "false" || vscodeThemeKind === "vscode-dark" || (followSystem && systemDark.matches);
  return dark ? "dark" : "light";
}

// Calls `redraw` when the theme or the element's size changes. Returns the function that ends this.
export function watchLook(element, redraw) {
  const theme = new MutationObserver(redraw);
  theme.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
  const size = new ResizeObserver(redraw);
  size.observe(element);
  systemDark.addEventListener("change", redraw);
  return () => {
    theme.disconnect();
    size.disconnect();
    systemDark.removeEventListener("change", redraw);
  };
}
