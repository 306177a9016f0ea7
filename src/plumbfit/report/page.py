"""The report: one page of HTML that needs no other file, no script and no network."""

import base64
from functools import partial
from html import escape

from matplotlib.figure import Figure

from plumbfit.engine.fit import Fit
from plumbfit.report.markup import html_page
from plumbfit.report.plots.estimates import MOST_TERMS, draw_coefficients
from plumbfit.report.plots.figures import PANEL_SIZE
from plumbfit.report.plots.style import Draw, rendered
from plumbfit.report.summary import Summary
from plumbfit.report.table import Table

_STYLE = """
.title { font-size: 1.5rem; line-height: 1.25; }
h2 { font-size: 1.1rem; margin-top: 2rem; }
table { width: 100%; }
p { white-space: pre-wrap; }
ul { background: #fdf6ec; border-left: 4px solid #d9601a; padding: .7rem 1rem .7rem 1.8rem; }
.pictures { display: grid; gap: 1.5rem; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); }
img { width: 100%; }
"""


def _picture(draw: Draw, height: float = PANEL_SIZE[1]) -> str:
    figure = Figure((PANEL_SIZE[0], height), layout="constrained")
    ax = draw(figure.add_subplot())
    title = ax.get_title(loc="left")
    ax.set_title("", loc="left")  # it could be wider than the axes beside long names
    figure.suptitle(title, x=0.02, ha="left", fontsize=11)
    encoded = base64.b64encode(rendered(figure, "svg")).decode()
    return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{encoded}">'


def page(fit: Fit, diagnostics: list[Draw], checks: Table | None) -> bytes:
    summary = Summary.of(fit)
    pictures = list(map(_picture, diagnostics))
    if terms := min(len(fit.terms.names), MOST_TERMS):
        height = max(1.2 + 0.22 * terms, PANEL_SIZE[1])
        pictures.insert(0, _picture(partial(draw_coefficients, fit), height))
    parts = [summary.html()]
    if checks is not None:
        parts += ["<h2>Checks</h2>", checks.to_html()]
    parts += ["<h2>Pictures</h2>", f'<div class="pictures">{"".join(pictures)}</div>']
    return html_page(summary.title, _STYLE, "\n".join(parts)).encode()
