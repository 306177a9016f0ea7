"""The report: one page of HTML that needs no other file, no script and no network."""

import base64
from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

from matplotlib.figure import Figure

from plumbfit.engine.fit import Fit
from plumbfit.report.plots.estimates import MOST_TERMS, draw_coefficients
from plumbfit.report.plots.figures import PANEL_SIZE, diagnostics
from plumbfit.report.plots.rows import Views
from plumbfit.report.plots.style import rendered
from plumbfit.report.summary import Summary

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 64rem;
  margin: 0 auto; padding: 1.5rem 1rem; overflow-wrap: break-word; }
.title { font-size: 1.5rem; line-height: 1.25; }
h2 { font-size: 1.1rem; margin-top: 2rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100%; }
th, td { padding: .3rem .7rem; white-space: nowrap; border-bottom: 1px solid #e2e5e9; }
th { border-bottom: 2px solid #222; }
th:first-child, td:first-child { white-space: normal; overflow-wrap: anywhere;
  min-width: 10rem; padding-left: 0; }
p { white-space: pre-wrap; }
ul { background: #fdf6ec; border-left: 4px solid #d9601a; padding: .7rem 1rem .7rem 1.8rem; }
.pictures { display: grid; gap: 1.5rem; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); }
img { width: 100%; }
@media (max-width: 40rem) { table { font-size: .85rem; } th, td { padding: .25rem .45rem; } }
"""


def _picture(draw: Callable[[Any], Any], height: float = PANEL_SIZE[1]) -> str:
    figure = Figure((PANEL_SIZE[0], height), layout="constrained")
    ax = draw(figure.add_subplot())
    title = ax.get_title(loc="left")
    ax.set_title("", loc="left")  # it could be wider than the axes beside long names
    figure.suptitle(title, x=0.02, ha="left", fontsize=11)
    encoded = base64.b64encode(rendered(figure, "svg")).decode()
    return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{encoded}">'


def page(fit: Fit, views: Views) -> bytes:
    summary = Summary.of(fit)
    pictures = [_picture(draw) for draw in diagnostics(fit, views).values()]
    if terms := min(len(fit.terms.names), MOST_TERMS):
        pictures.insert(
            0, _picture(partial(draw_coefficients, fit), max(1 + 0.22 * terms, PANEL_SIZE[1]))
        )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(summary.title)}</title>
<style>{_STYLE}</style>
</head>
<body>
{summary.html()}
<h2>Pictures</h2>
<div class="pictures">{"".join(pictures)}</div>
</body>
</html>
""".encode()
