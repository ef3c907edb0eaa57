"""The options of reading, which are the same in every command and in Python."""

from dataclasses import dataclass, field
from typing import Literal

# YAML reads a bare 1 or true as a number or a truth value. As a label, either means its text.
Label = str | int | bool


@dataclass(kw_only=True)
class Columns:
    """Which column holds what: a name in any letter case, a position from 1, or "" for none.

    A column that is not given is recognised by its name. Every table also has file_name and folder_name,
    and source.name is the field name of a nested column source.
    """

    title: str | int | None = None
    """The column of headlines."""
    body: str | int | None = None
    """The column of article texts."""
    site: str | int | None = None
    """The column of outlets: names, hosts or URLs."""
    date: str | int | None = None
    """The column of publication dates."""
    label: str | int | None = None
    """The column of labels."""
    id: str | int | None = None
    """The column of article ids."""
    part: str | int | None = None
    """The column that puts each article in train, val, test or seen."""


@dataclass(kw_only=True, eq=False)
class ReadOptions:
    """How files become a corpus."""

    columns: Columns = field(default_factory=Columns)
    """Which column holds what."""
    label_map: dict[Label, Label | None] | None = None
    """Renames labels, as in '{"1": reliable, "0": unreliable}'. A label mapped to null is left out."""
    site_labels: str | None = None
    """A table with a label for each site, used in place of the articles' own labels."""
    site_labels_site: str | int | None = None
    """The column of site_labels that holds the sites."""
    site_labels_label: str | int | None = None
    """The column of site_labels that holds the labels."""
    site_labels_cuts: dict[Label, float] | None = None
    """Cuts the scores of site_labels into classes, each given with its lowest score, as in
    '{unreliable: 0, reliable: 0.6}'."""
    site_aliases: dict[str, str] | None = None
    """Renames sites, as in '{nyt: nytimes.com}', so that they match the names in site_labels."""
    outlets: dict[str, str | None] | None = None
    """Joins or parts outlets, as in '{motherboard: vice.com, independent.ie: null}': a site joins the one
    that it is mapped to, and null parts it from the rest. The sites keep their names."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2020, where the other dates do not show it."""
    subset: str | None = None
    """One piece of the data: politifact or gossipcop in FakeNewsNet, a workbook's sheet, a database's table,
    or a Hub dataset's configuration."""
    per_site: int | None = None
    """Read a random sample of at most this many articles of each site. Those without a site are all read."""
    encoding: str | None = None
    """The encoding of text files, where it is not UTF-8, UTF-16 or Windows-1252."""
