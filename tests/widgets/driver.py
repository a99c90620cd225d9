"""Reads a panel's HTML and sends it what the browser would send."""

from bs4 import BeautifulSoup


def page(panel):
    assert panel.state.jobs.wait(120)
    return BeautifulSoup(panel.html, "html.parser")


def text(panel):
    return " ".join(page(panel).get_text().split())


def buttons(panel, label):
    return [found for found in page(panel).select("button:not([disabled])") if found.get_text().startswith(label)]


def send(panel, action, **fields):
    panel._handle_custom_msg({"action": action, "fields": fields}, [])


def click(panel, label, nth=0, **typed):
    """Click a button. If it belongs to a form, `typed` is what the user has entered there."""
    button = buttons(panel, label)[nth]
    if button.has_attr("data-click"):
        send(panel, button["data-click"])
    else:
        _submit(panel, button.find_parent("form"), typed)
    assert panel.state.jobs.wait(120)


def enter(panel, label, value):
    """Type into a field and press Enter."""
    field = page(panel).find(attrs={"aria-label": label})
    _submit(panel, field.find_parent("form"), {field["name"]: value})
    assert panel.state.jobs.wait(120)


def _submit(panel, form, typed):
    fields = {field["name"]: field.get("value", "") for field in form.select("input, textarea")}
    for field in form.select("select"):
        fields[field["name"]] = (field.find(selected=True) or field.option)["value"]
    assert typed.keys() <= fields.keys()
    send(panel, form["data-submit"], **fields | typed)
