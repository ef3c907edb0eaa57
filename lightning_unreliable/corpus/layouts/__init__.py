"""The corpora that are recognised as they were downloaded."""

from dataclasses import asdict

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.columns import LAST_LABEL_NAMES, NAMES
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.file_names import labels_by_name, may_lack_labels, parts_by_name
from lightning_unreliable.corpus.layouts import fakenewsnet, nela, saved, semeval, tables, texts
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.corpus.sources import Layout, Plan, Source

# Known by their files: each function moves the files that are its own from `plan.files` to `plan.sources`.
CLAIMS = (saved.claim, fakenewsnet.claim, nela.claim, semeval.claim, tables.claim_liar, texts.claim)
# Known by their columns, whatever the format.
LAYOUTS = (*nela.LAYOUTS, tables.RECOVERY, tables.FAKEDDIT)


def add_sources(plan: Plan, reading: Reading) -> None:
    """Turn the plan's files into sources."""
    given = [*asdict(reading.options.columns).values(), *asdict(reading.preferred).values()]
    usual = [*(name for names in NAMES.values() for name in names), *LAST_LABEL_NAMES]
    wanted = formats.Wanted.of(usual, given, essential=[*NAMES["title"], *NAMES["body"]])
    for claim in CLAIMS:
        claim(plan, wanted, reading)
    files = list(filter(formats.is_table, plan.files))
    names = [file.name for file in files]
    plan.sources += [
        Source(file.name, formats.read_file(file, wanted, reading), None, label, file.part or part, may_lack)
        for file, label, part, may_lack in zip(
            files, labels_by_name(names), parts_by_name(names), may_lack_labels(names), strict=True
        )
    ]


def recognise(columns: list[str]) -> Layout:
    """The layout of a table with these columns, or the empty one."""
    present = set(map(fold_name, columns))
    return next(
        (layout for layout in LAYOUTS if present.issuperset(map(fold_name, layout.signature))), Layout()
    )
