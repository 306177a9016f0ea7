"""plumbfit demo"""

from typing import Any

from plumbfit.cli.common import Plot, check_outputs, write_file


def demo(plot: Plot = None) -> None:
    """Fit 100 generated points around y = 4x + 6, by every method."""
    import numpy as np

    import plumbfit as pf
    from plumbfit.report.text import text_table

    check_outputs([plot], [])
    random = np.random.RandomState(0)
    x = 2 * random.rand(100)
    points = {"x": x, "y": 4 * x + 6 + random.randn(100)}
    methods: dict[str, Any] = {
        "exact": "exact",
        "descent, rate 0.01": pf.GradientDescent(learning_rate=0.01, steps=1000),
        "SGD, rate 0.01": pf.SGD(learning_rate=0.01, batch_size=10, steps=1000),
        "descent, self-tuned": "gd",
        "SGD, self-tuned": "sgd",
        "total least squares": "tls",
    }
    models = {name: pf.fit(points, "y ~ x", method=method) for name, method in methods.items()}
    if plot:
        _draw(models, points, plot)
    rows = [
        [
            name,
            f"{m.coef[0]:.4f}",
            f"{m.intercept:.4f}",
            f"{m.cost:.4f}",
            str(m.history.steps[-1]) if m.history else "-",
        ]
        for name, m in models.items()
    ]
    print("100 generated points around y = 4x + 6\n", models["exact"], "", sep="\n")
    print(text_table(["method", "slope", "intercept", "cost", "steps"], rows))
    print(
        "\nTotal least squares allows for noise in x too. These points have none, so its line is "
        "too steep."
    )


def _draw_noisy_x(ax: Any) -> None:
    """Points of their own: on a gentle slope with noise in x, the two lines visibly differ."""
    import numpy as np

    import plumbfit as pf

    random = np.random.RandomState(1)
    x = np.linspace(0, 6, 30)
    points = {"x": x + 0.9 * random.randn(30), "y": 0.8 * x + 0.9 * random.randn(30)}
    pf.fit(points, "y ~ x", method="tls").plot(points, ax=ax)
    ax.set_title("Distances to the line, on 30 points with noise in x too", loc="left", fontsize=11)


def _draw(models: dict[str, Any], points: dict[str, Any], path: str) -> None:
    from plumbfit.report.plots.figures import panels
    from plumbfit.report.plots.style import picture_format, rendered

    descents = {name: model for name, model in models.items() if model.history}
    figure = panels([
        lambda ax: models["exact"].plot(points, ax=ax, label="exact fit"),
        _draw_noisy_x,
        lambda ax: [model.plot(kind="cost", ax=ax, label=name) for name, model in descents.items()],
        lambda ax: [model.plot(kind="path", ax=ax, label=name) for name, model in descents.items()],
    ])  # fmt: skip
    figure.axes[-1].set(xlabel="slope", ylabel="intercept")
    write_file(path, rendered(figure, picture_format(path)))
