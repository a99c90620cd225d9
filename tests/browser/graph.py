"""Drive a graph view in the browser, as a user would."""

from tests.browser.lab import PATIENCE

_ON_SCREEN = """(root, id) => {
  const { scene, camera, surface } = root.viewer, { left, top } = surface.getBoundingClientRect();
  const { x, y } = camera.toView(scene.centre(scene.find(id)));
  return [left + x, top + y];
}"""


class Graph:
    """The first graph within a page or a locator. Items go by id; that of a node is the node's id."""

    def __init__(self, within):
        self.root = within.locator(".nbmodel-graph").first
        self.page = self.root.page
        self.labels = self.root.locator("svg text")
        self.labels.first.wait_for(state="attached")
        self.stage = self.root.locator(".nbg-stage")

    def ask(self, expression, id=None):
        """The value of a JavaScript expression of `viewer`, `scene` and `item`, which is that of `id` or -1."""
        return self.root.evaluate(f"(root, id) => ({_function(expression)})([root, id])", id)

    def wait_for(self, expression, id=None):
        self.page.wait_for_function(
            _function(expression), arg=[self.root.element_handle(), id], timeout=PATIENCE * 1000
        )

    def settle(self):
        self.wait_for("'settled' in viewer.root.dataset")

    def ids(self):
        return self.ask("scene.ids")

    def position(self, id):
        """Where on the page the item's centre is, or the heading of an open block."""
        self.wait_for("item >= 0", id)
        return self.root.evaluate(_ON_SCREEN, id)

    def click(self, id):
        """Bring the item into view, and click it with the mouse."""
        self.wait_for("item >= 0", id)
        self.stage.scroll_into_view_if_needed()
        self.ask("viewer.reveal(item)", id)
        self.settle()
        self.page.mouse.click(*self.position(id))

    def mark(self, id):
        """What the legend calls the item's colour: "error", "cause", "added", "layer" and so on."""
        return self.ask(_MARK, id)

    def wait_for_mark(self, id, mark):
        self.wait_for(f"{_MARK} === {mark!r}", id)

    def camera(self):
        return self.ask("[viewer.camera.x, viewer.camera.y, viewer.camera.zoom]")


_MARK = "scene.legend.entries.find(([, style]) => style === scene.style(item))?.[0]"


def _function(expression):
    return f"([{{ viewer }}, id]) => {{ const {{ scene }} = viewer, item = scene.find(id); return {expression}; }}"
