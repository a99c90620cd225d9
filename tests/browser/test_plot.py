import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

TABS = """
import ipywidgets
from nbmodel.figures import theme
from nbmodel.widgets.plot import Plot

plot = Plot(theme.figure({"type": "bar", "x": ["a", "b"], "y": [1, 2]}, title=theme.escape("<b>bars</b>")))
clicks = []
plot.on_click(clicks.append)
ipywidgets.Tab([ipywidgets.Label("first"), plot], titles=["Text", "Figure"])
"""


def test_a_plot_fills_a_hidden_tab_reports_clicks_follows_the_theme_and_survives_a_reload(lab):
    notebook = lab.open(TABS)
    page = notebook.page
    page.get_by_role("tab", name="Figure").click()
    title = page.locator(".nbmodel-plot .gtitle")
    title.wait_for()
    expect(title).to_have_text("<b>bars</b>")
    assert page.locator(".nbmodel-plot .main-svg").first.bounding_box()["width"] > 1000

    page.locator(".nbmodel-plot .point").nth(1).click(force=True, delay=100)
    notebook.wait_until("clicks")
    assert notebook.value("(clicks[0].x, clicks[0].y)") == ("b", 2)

    notebook.set_theme("dark")
    expect(title).to_have_css("fill", "rgb(238, 241, 245)")

    notebook.reload()
    title.wait_for()
    assert not notebook.errors
