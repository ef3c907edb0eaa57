"""The pieces of a report, and its files."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lightning_unreliable.report.page import render
from lightning_unreliable.report.tables import Table
from lightning_unreliable.storage import replacing, write_text, writing

if TYPE_CHECKING:  # matplotlib takes a second to import
    from lightning_unreliable.report.figures import Picture

REPORT = "report.html"
_WRITTEN = ".report-files"


@dataclass(frozen=True)
class Panels:
    """One figure of the page, made of pictures that flow to its width."""

    title: str
    caption: str
    pictures: Sequence["Picture"]

    def __bool__(self) -> bool:
        return bool(self.pictures)


@dataclass(frozen=True)
class Folded:
    """Long tables, which the page shows on a click."""

    summary: str
    tables: Sequence[Table]

    def __bool__(self) -> bool:
        return any(self.tables)


@dataclass(frozen=True)
class Bar:
    """A score, as a share."""

    label: str
    note: str
    value: float
    tone: Literal["honest", "leaky", "neutral"] = "neutral"
    chance: float | None = None
    points: Sequence[float] = ()
    """Single runs."""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Bars:
    title: str
    caption: str
    bars: Sequence[Bar]

    def __bool__(self) -> bool:
        return bool(self.bars)


Block = str | Table | Bars | Panels | Folded


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]
    """Paragraphs, tables and figures. Those that are empty are not shown."""

    def __bool__(self) -> bool:
        return any(self.blocks)


@dataclass(frozen=True)
class Report:
    kind: str
    """Such as "Study". It stands above the name."""
    name: str
    facts: Sequence[str]
    headline: str
    """The result in one sentence."""
    notes: Sequence[str]
    """Sentences that qualify the headline."""
    sections: Sequence[Section]
    badges: Sequence[tuple[str, str]] = ()
    """Each a text and its tone: critical, warning, info, good or quiet."""
    cautions: Sequence[str] = ()
    """What could make the numbers mislead. They are listed under the notes."""

    @property
    def tables(self) -> list[Table]:
        groups = (block.tables if isinstance(block, Folded) else [block] for block in self._blocks())
        return [table for group in groups for table in group if isinstance(table, Table) and table]

    @property
    def pictures(self) -> list["Picture"]:
        return [
            picture for block in self._blocks() if isinstance(block, Panels) for picture in block.pictures
        ]

    def html(self) -> str:
        return render("report/sections.html", report=self)

    def save(self, folder: Path) -> None:
        """Write the page, and each table and picture. Those of an earlier report that this one lacks are removed."""
        files: dict[str, bytes] = {REPORT: self.html().encode()}
        for table in self.tables:
            files[f"tables/{table.name}.md"] = table.markdown().encode()
            files[f"tables/{table.name}.tex"] = table.latex().encode()
        for picture in self.pictures:
            files |= {f"figures/{picture.name}.png": picture.png, f"figures/{picture.name}.pdf": picture.pdf}
        remove_report(folder, keep=files)
        for name, content in files.items():
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
        write_text(folder / _WRITTEN, "\n".join(files))

    def _blocks(self) -> Iterator[Block]:
        return (block for section in self.sections for block in section.blocks)


def remove_report(folder: Path, keep: Collection[str] = ()) -> None:
    """Remove the files that the last report wrote, and no others."""
    listed = folder / _WRITTEN
    stale = set(listed.read_text(encoding="utf-8").split() if listed.exists() else ()) - set(keep)
    for path in [folder / REPORT, *folder.glob("tables/*"), *folder.glob("figures/*")]:
        if path.relative_to(folder).as_posix() in stale:
            with writing(path):
                path.unlink(missing_ok=True)
