"""A comparison as one HTML page that needs no kernel and no network."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING

import htpy as h
from markupsafe import Markup

from nbmodel.figures.assets import WEB, plotly_gzip, script
from nbmodel.figures.comparison import charts, summary
from nbmodel.figures.comparison.samples import samples_table
from nbmodel.figures.markup import listed
from nbmodel.runtime.report import Report

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MAX_OUTPUTS = 20
MAX_LAYERS = 5000


def report_page(report: Report) -> str:
    title = summary.heading(report)
    drift = charts.shows_drift(report) and _figure(charts.drift(report))
    layers = bool(report.layers) and [
        h.h2["Where it differs"],
        summary.first_divergence(report),
        _figure(charts.error_along_depth(report)),
        summary.ranking(report),
    ]
    body = h.main(".nbm-panel.nbm-report")[
        h.h1[title],
        summary.verdict(report),
        bool(report.views) and h.h2["Outputs, worst inputs first"],
        listed(list(report.views), lambda name: _output(report, name), MAX_OUTPUTS),
        drift,
        layers,
        summary.every_layer(report, most=MAX_LAYERS),
        h.h2["Inputs"],
        summary.what_was_fed(report),
    ]
    head = [
        h.meta(charset="utf-8"),
        h.meta(name="viewport", content="width=device-width, initial-scale=1"),
        h.title[title],
        h.style[Markup(summary.STYLE)],
    ]
    return str(h.html(lang="en")[h.head[head], h.body[body, bool(drift or layers) and _scripts()]])


def _output(report: Report, name: str) -> h.Node:
    return [h.h3[name], summary.output_facts(report, name), samples_table(report, name)]


def _figure(figure: Figure) -> h.Element:
    return h.div(data_figure=figure.to_json())


def _scripts() -> h.Node:
    return [
        h.script("#plotly", type="text/plain")[base64.b64encode(plotly_gzip()).decode()],
        h.script(type="module")[Markup(script(WEB / "report.js"))],
    ]
