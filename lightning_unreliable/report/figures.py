"""Figures for papers and pages, as PDF and PNG."""

import base64
import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib import dates, font_manager, rcsetup, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The colours of style.css.
SERIES = ["#1f5f8b", "#8a4f9e", "#2b8a7a", "#b5566d", "#77742c", "#d08a2e"]
INK, SOFT, LINE = "#1b2028", "#58616e", "#dde1e6"
TONES = {"right": "#22704a", "wrong": "#b0262d"}
MOST_IN_LEGEND = 6
TITLE_WIDTH = 40

_STYLE: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.prop_cycle": rcsetup.cycler(linestyle=["-", "--", ":"]) * rcsetup.cycler(color=SERIES),
    "grid.color": LINE,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "lines.markersize": 3.5,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    **dict.fromkeys(["text.color", "axes.labelcolor"], INK),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], SOFT),
}


@dataclass(frozen=True)
class Picture:
    name: str
    """Names its files."""
    description: str
    png: bytes
    pdf: bytes

    @property
    def uri(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


@mpl.rc_context(_STYLE)
def month_lines(name: str, title: str, seeds: Mapping[int, pd.Series]) -> Picture:
    """A line for each seed. Each series has an accuracy for each month, and NaN where there is none."""
    axes = _accuracy_axes(title, "")
    for seed, months in seeds.items():
        axes.plot(months.index, months, marker="o", linewidth=1.2, label=f"seed {seed}")
    months = pd.concat(seeds.values()).index.unique().sort_values()
    axes.set_xticks(months[:: -(-len(months) // 5)])
    axes.xaxis.set_major_formatter(dates.DateFormatter("%Y-%m"))
    _legend(axes)
    return _picture(axes.figure, name, f"{title}: accuracy by month, with a line for each seed")


@mpl.rc_context(_STYLE)
def size_lines(name: str, title: str, seeds: pd.DataFrame, pooled: pd.Series) -> Picture:
    """Site accuracy by band of site size. `seeds` has a row for each band, and a column for each seed."""
    axes = _accuracy_axes(title, "articles that the site has")
    bands = [str(band) for band in pooled.index]
    if len(seeds.columns) > 1:
        lines = axes.plot(bands, seeds, "o-", color=SERIES[0], alpha=0.25, linewidth=1)
        lines[0].set_label("one seed")
    axes.plot(bands, pooled, "o-", color=SERIES[0], linewidth=2, label="all votes")
    _legend(axes)
    return _picture(axes.figure, name, f"{title}: accuracy of the site vote by the site's size")


@mpl.rc_context(_STYLE)
def sample_lines(name: str, curves: Mapping[str, Mapping[int, float]]) -> Picture:
    """Site accuracy by the size of the sample that votes, with a line for each model."""
    axes = _accuracy_axes("Samples of the same sites", "articles that vote")
    for model, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), marker="o", linewidth=1.5, label=model)
    sizes = sorted({size for curve in curves.values() for size in curve})
    axes.set_xscale("log")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    axes.set_ylim(min(0.5, *(min(curve.values()) - 0.03 for curve in curves.values())), 1.02)
    axes.figure.set_figheight(2.5 + 0.16 * len(curves))  # type: ignore[union-attr]
    _legend(axes, most=len(curves), columns=1)
    return _picture(axes.figure, name, "Accuracy of the site vote by the number of articles that vote")


@mpl.rc_context(_STYLE)
def word_cloud(
    name: str, title: str, outcome: str, words: Sequence[str], weights: Sequence[float]
) -> Picture | None:
    """Words sized by their weights. Those that the font cannot show are left out, and if that is all, the cloud."""
    from wordcloud import WordCloud

    font = font_manager.findfont("DejaVu Sans")
    letters = font_manager.get_font(font).get_charmap()
    shown = {w: weight for w, weight in zip(words, weights, strict=True) if all(ord(c) in letters for c in w)}
    if not shown:
        return None
    cloud = WordCloud(
        font_path=str(font),
        width=360,
        height=200,
        scale=2.5,
        max_font_size=38,
        relative_scaling=1,
        prefer_horizontal=1,
        background_color="white",
        color_func=lambda *args, **kwargs: TONES[outcome],
        random_state=0,
    ).generate_from_frequencies(shown)
    axes = Figure(figsize=(3.6, 2.3), layout="constrained").subplots()
    axes.imshow(cloud.to_array(), interpolation="none")
    axes.set_title(textwrap.fill(f"{title}: {outcome}", TITLE_WIDTH))
    axes.set_axis_off()
    return _picture(axes.figure, name, f"{title}: the words of titles that it gets {outcome}")


def _accuracy_axes(title: str, x: str) -> Axes:
    axes = Figure(figsize=(3.6, 2.7), layout="constrained").subplots()
    axes.set(title=textwrap.fill(title, TITLE_WIDTH), xlabel=x, ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    return axes


def _legend(axes: Axes, most: int = MOST_IN_LEGEND, columns: int = 3) -> None:
    if 0 < len(axes.get_legend_handles_labels()[0]) <= most:
        axes.figure.legend(loc="outside lower center", ncols=columns, columnspacing=1, handlelength=1.6)


def _picture(figure: Any, name: str, description: str) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(png, format="png", dpi=250)
        figure.set_layout_engine("none")  # it has been laid out
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, description, png.getvalue(), pdf.getvalue())
