"""The tables and figures of FedRAC's paper."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame, Series

from fedlite import metrics
from fedlite.data.splits import ClassImbalance, DirichletMix, PowerLaw
from fedlite.experiments.columns import (
    CONFIGURATIONS,
    PUBLISHED,
    Column,
    Scenario,
    ablations,
    configured,
    varied,
)
from fedlite.experiments.protocol import Protocol
from fedlite.experiments.tables import (
    ACCURACY,
    FAIRNESS,
    RATE,
    TRIPLE,
    Cell,
    Measure,
    Outputs,
    choices,
    dots,
    means,
    texts,
)
from fedlite.nn import MLP, ResNet
from fedlite.plots.canvas import GRAY, Figure, canvas

HEADINGS = {"pow": "POW", "cla": "CLA", "mix:3": "DIR(3)", "mix:7": "DIR(7)"}
OURS = "FedRAC-M (ours)"

GLOBAL = Measure("global_accuracy", "FedAvg's global model")
STANDALONE = Measure("standalone", "Standalone", score=lambda run: max(run["contributions"]))
SPREAD = Measure("reward_spread", "Spread of the rewards (points)")
EXCESS = Measure(
    "excess",
    "Best held minus reward, in validation (points)",
    score=lambda run: np.subtract(run["best_held"], run["validation"]["rewards"]).mean(),
)
STITCHING = Measure(
    "stitching",
    "Most gained by stitching (points)",
    score=lambda run: np.subtract(run.get("stitched", np.nan), run["rewards"]).max(),
)
CEILING = Measure(  # the fairness of paying exactly what the server measured
    "ceiling",
    "Validation c, as a reward",
    factor=1,
    score=lambda run: metrics.fairness(run["validation"]["contributions"], run["contributions"]),
)
TRAFFIC = Measure(
    "traffic", "MB, down and up", 1e-6, ",.0f", lambda run: run["bytes_down"] + run["bytes_up"]
)
# Extra rows to compare the methods with, by table. They are worked out from FedAvg's runs.
REFERENCES = {FAIRNESS: [CEILING], ACCURACY: [STANDALONE, GLOBAL]}


def columns_of(protocol: Protocol, *methods: str, default: Any = HEADINGS) -> list[Column]:
    """The paper's scenarios, with the named methods or with all."""
    about = protocol.about
    splits = {
        "pow": PowerLaw(rows=20_000 if about["rows"] >= 30_000 else None),
        "cla": ClassImbalance(share_rows=True),
        "mix:3": DirichletMix(3),
        "mix:7": DirichletMix(7),
    }
    model = MLP((16, 16) if protocol.quick else (200, 200))
    published = PUBLISHED[_papers_data(about["name"])]
    # Under CLA, CFFL's authors weigh a client by its share of the classes.
    n = about["classes"]
    shares = [round((1 + i * (n - 1) // 9) / n, 4) for i in range(10)]
    return [
        Column(
            HEADINGS[name],
            Scenario(splits[name], 10, model, protocol.rounds, fairness=True, points=4),
            configured("fedrac", *methods, factors=shares if name == "cla" else None),
            published[name],
        )
        for name in protocol.scenario_names(HEADINGS, list(default))
    ]


def with_defaults(protocol: Protocol, seeds: int = 3) -> Protocol:
    return protocol.with_defaults("cifar10", rounds=80, seeds=seeds)


def main(protocol: Protocol) -> Outputs:
    """Tables 1 to 3: fairness, accuracy and rate of FedRAC and its baselines"""
    protocol = with_defaults(protocol)
    columns = columns_of(protocol)
    cells = protocol.table(columns)
    for measure in FAIRNESS, ACCURACY, RATE, SPREAD, EXCESS, STITCHING:
        table = texts(cells, measure)
        for reference in REFERENCES.get(measure, []):
            table.loc[reference.heading] = texts(cells.loc["FedAvg"], reference)
        yield f"fedrac-{measure.key}", table
    title = "At the best round by validation: fairness / accuracy / rate"
    yield "fedrac-best-round", cells.map(_at_best_round).rename_axis(title)
    tuning = DataFrame({column.heading: protocol.tuning(column) for column in columns})
    yield "fedrac-tuning", choices(tuning)
    yield "fedrac-shortfalls", _shortfalls(cells, tuning)
    yield "fedrac-main", _beside_published(protocol, cells)


def ablation(protocol: Protocol) -> Outputs:
    """Tables 7 to 9: FedRAC without reputation, and without allocation"""
    protocol = with_defaults(protocol)
    cells = protocol.table(columns_of(protocol, "FedRAC"), partial(ablations, "fedrac"))
    yield "fedrac-ablation", texts(cells, *TRIPLE)
    yield "fedrac-ablation", _beside_published(protocol, cells)


def traffic(protocol: Protocol) -> Outputs:
    """Section 11: the bytes that FedRAC sends, against FedAvg"""
    protocol = with_defaults(protocol)
    cells = protocol.table(columns_of(protocol, "FedAvg", "FedRAC", OURS))
    yield "fedrac-traffic", texts(cells, TRAFFIC)
    yield "fedrac-traffic", dots(cells, TRAFFIC, title="")


def radar(protocol: Protocol) -> Outputs:
    """Figure 4: fairness, accuracy and rate as triangles, where larger is better"""
    protocol = with_defaults(protocol)
    cells = protocol.table(columns_of(protocol))
    yield "fedrac-radar", texts(cells, *TRIPLE)
    n = cells.shape[1]
    figure, (axes,) = canvas(1, n, (2 + 3.6 * n, 4), subplot_kw={"polar": True})
    angles = np.radians([90, 210, 330, 450])
    for ax, heading in zip(axes, cells):
        scores = DataFrame([means(cells[heading], measure) for measure in TRIPLE]).T
        scores = scores.dropna(how="all")  # a method that was not run has no triangle
        low = scores.min()
        high = scores.max()
        radii = 0.2 + 0.8 * ((scores - low) / (high - low)).fillna(0)
        ax.plot(angles, radii.iloc[:, [0, 1, 2, 0]].T, label=scores.index)
        ranges = [f"{x.key}\n{a:{x.spec}} to {b:{x.spec}}" for x, a, b in zip(TRIPLE, low, high)]
        ax.set(title=heading, xticks=angles[:3], xticklabels=ranges, yticks=[], frame_on=False)
        ax.tick_params(pad=18)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    yield "fedrac-radar", figure


def resnet(protocol: Protocol) -> Outputs:
    """Figure 5: fairness against accuracy with ResNet-18 on Tiny-ImageNet; full size needs a GPU"""
    protocol = protocol.with_defaults("tiny-imagenet-200", rounds=200, seeds=1)
    folder = Path(str(protocol.data)).expanduser()
    if folder.is_dir() and "tiny" in folder.name.lower():
        protocol = protocol._changed(image_size=protocol.image_size or 32)  # the authors' size
    width = protocol.width or (2 if protocol.quick else 64)
    model = ResNet(width, blocks=(1,)) if protocol.quick else ResNet(width)
    cells = protocol.table(
        [
            Column(
                heading, scenario._changed(model=model, points=1), configured("resnet", rungs=width)
            )
            for heading, scenario, *_ in columns_of(protocol, default=["pow"])
        ]
    )
    table = texts(cells, *TRIPLE)
    table.loc["Standalone"] = texts(cells.loc["FedAvg"], STANDALONE)
    yield "fedrac-resnet", table
    figure, (axes,) = canvas(1, cells.shape[1], (7.5 * cells.shape[1], 4))
    for ax, (heading, column) in zip(axes, cells.items()):
        ax.axvline(column["FedAvg"].mean(STANDALONE), color=GRAY, ls="--", label="Standalone")
        for k, (name, cell) in enumerate(column.items()):
            accuracy = cell.mean(ACCURACY)
            if cell.is_noise(FAIRNESS):
                ax.axvline(accuracy, color=f"C{k}", ls=":", label=f"{name}: fairness is noise")
            elif any(cell.lines):
                ax.plot(accuracy, cell.mean(FAIRNESS), f"oC{k}", markersize=10, label=name)
        ax.set(title=heading, xlabel=ACCURACY.heading, ylabel=FAIRNESS.heading)
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    yield "fedrac-resnet", figure


def beta_lambda(protocol: Protocol) -> Outputs:
    """Figure 3: how beta and lambda move fairness, accuracy and rate"""
    grids = _grids(protocol)
    figure, axes = canvas(len(grids), 3, (10, 3 * len(grids)))
    for row, (column, cells) in zip(axes, grids):
        grid = cells.unstack(sort=False)
        table = texts(grid, *TRIPLE)
        yield "fedrac-beta-lambda", table.rename_axis(f"{column.heading}: {table.index.name}")
        for ax, measure in zip(row, TRIPLE):
            means(grid, measure).plot(
                ax=ax, marker="o", title=f"{measure.heading}, {column.heading}"
            )
    yield "fedrac-beta-lambda", figure


def alpha(protocol: Protocol) -> Outputs:
    """Table 10: the best accuracy that each alpha allows"""
    best: dict[str, dict] = {}
    for column, grid in _grids(protocol):
        table = {}
        for value in 0.1, 0.3, 0.5:
            name = f"alpha={value}"
            rate = _rate(value)
            chosen = most_accurate(grid, rate)
            cell = Cell(grid[chosen].lines if chosen else [], column.published.get(name, {}))
            best.setdefault(column.heading, {})[name] = cell
            table[name] = {"Chosen by validation": ", ".join(chosen) or "-"}
            table[name] |= {x.heading: cell.text(x) for x in (FAIRNESS, rate, ACCURACY)}
        yield "fedrac-alpha", DataFrame(table).rename_axis(column.heading)
    yield "fedrac-alpha", dots(DataFrame(best), ACCURACY)


def most_accurate(grid: Series, rate: Measure) -> tuple:
    """The paper's rule, in validation: the most accurate with fairness above 95, rate above 0.8."""
    scores = grid.map(lambda cell: cell.under("validation"))
    allowed = scores[(means(scores, FAIRNESS) > 95) & (means(scores, rate) > 0.8)]
    is_complete = all(all(cell.lines) for cell in grid)
    return means(allowed, ACCURACY).idxmax() if is_complete and len(allowed) else ()


def _rate(alpha: float) -> Measure:
    return RATE._replace(
        score=lambda run: metrics.rate(run["contributions"], run["rewards"], alpha)
    )


def _grids(protocol: Protocol) -> list[tuple[Column, Series]]:
    """Each scenario with its cells, indexed by β and λ. Two recipes read the same grid."""
    protocol = with_defaults(protocol, seeds=1)
    values = CONFIGURATIONS["fedrac"]["grid"]
    grids = []
    for column in columns_of(protocol, "FedRAC", default=["mix:3"]):
        authors = column.configurations["FedRAC"][0]
        grid = {
            (f"beta={beta}", f"lam={lam}"): [varied(authors, beta=beta, lam=lam)]
            for beta, lam in product(values["beta"], values["lam"])
        }
        cells = protocol.table([column._replace(configurations=grid)])
        grids.append((column, cells[column.heading]))
    return grids


def _papers_data(name: str) -> str:
    """The data set whose published numbers are shown beside ours."""
    return "EMNIST" if "emnist" in name.lower() else "CIFAR-10"


def _beside_published(protocol: Protocol, cells: DataFrame) -> Figure:
    name = protocol.about["name"]
    title = f"Measured on {name} (blue), and published for {_papers_data(name)} (gray)"
    return dots(cells, *TRIPLE, title=title)


def _at_best_round(cell: Cell) -> str:
    best = cell.under("best_round")
    rounds = ", ".join(str(line.get("round", "-")) for line in best.lines)
    return f"{best.text(*TRIPLE)} at {rounds}"


def _shortfalls(cells: DataFrame, tuning: DataFrame) -> DataFrame:
    """Accuracies more than five points under the published, and what would explain them."""
    rows = {}
    for (heading, name), cell in cells.T.stack().items():
        if cell.mean(ACCURACY) < cell.published.get(ACCURACY.key, 0) - 5:
            tried = tuning[heading][name].under("validation").values(ACCURACY)
            rows[f"{name}, {heading}"] = {
                "Measured": cell.text(ACCURACY),
                "Its configurations, in validation": ", ".join(f"{x:.1f}" for x in tried),
                GLOBAL.heading: cells[heading]["FedAvg"].text(GLOBAL),
            }
    return DataFrame(rows).T.rename_axis("Accuracy (%) over five points short")
