"""Detect and mend, again and again, until the detectors find nothing more.

One pass is not enough: two articles can be copies once their footers are gone, and a passage can reach a fifth
of a site's articles once its copies are. Ending on a pass that finds nothing is why cleaning twice changes nothing.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash

from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.cleaning.edits import Edit, Editing
from lightning_unreliable.cleaning.options import CleanOptions
from lightning_unreliable.cleaning.removals import surplus, under_real_titles, unusable
from lightning_unreliable.corpus import Corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import writing
from lightning_unreliable.terminal import some

log = logging.getLogger(__name__)

MOST_ROUNDS = 30
BLOCK_ROWS = 1024
REMOVED, EDITED = "removed", "edited"
CHANGES = pa.schema(
    dict.fromkeys(["id", "action", "step", "reason", "field", "text", "copy_of"], pa.large_string())
)
_TEXTS = pa.schema({"title": pa.string(), "body": pa.string()})

Edits = Callable[[int, str | None, dict[str, str]], list[Edit]]
"""Edits the title and body of a row of a site, as `Editing` does."""


def clean_until_stable(evidence: Evidence, options: CleanOptions, scratch: Path) -> tuple[Evidence, pa.Table]:
    """The evidence on the cleaned corpus, whose files lie in `scratch`, and the table of `CHANGES`."""
    changes = [CHANGES.empty_table()]
    for number in range(MOST_ROUNDS):
        dropped, edits = _plan(evidence, options)
        if dropped.empty and not edits:
            break
        _require_every_class(evidence, dropped)
        files = scratch / f"texts-{number}.arrow", scratch / f"facts-{number}.arrow"
        corpus, made = _rewrite(evidence.corpus, dropped, edits, files)
        if not len(made):
            break
        log.debug("Round %d made %d changes.", number + 1, len(made))
        changes.append(made)
        evidence = replace(evidence, corpus=corpus)
        (scratch / f"texts-{number - 1}.arrow").unlink(missing_ok=True)
    else:
        log.warning(
            "Each of %d rounds found more to cut. Read the changes before you use the result.", MOST_ROUNDS
        )
    return evidence, pa.concat_tables(changes)


def _plan(evidence: Evidence, options: CleanOptions) -> tuple[pd.DataFrame, Edits | None]:
    """The rows to drop, and how to edit the others.

    Junk goes in a round of its own, since it would pass for copies and for boilerplate.
    """
    dropped = unusable(evidence, options)
    bodies = under_real_titles(evidence).to_dict() if options.junk and options.keep_titles else {}

    def drop_body(row: int, site: str | None, texts: dict[str, str]) -> list[Edit]:
        if row not in bodies:
            return []
        body, texts["body"] = texts["body"], ""
        return [Edit("junk", bodies[row], "body", body)]

    if len(dropped) or bodies:
        return dropped, drop_body
    return surplus(evidence, options), Editing(evidence, options) or None


def _require_every_class(evidence: Evidence, dropped: pd.DataFrame) -> None:
    labels = evidence.frame.label
    for label in sorted(set(labels) - set(labels.drop(dropped.index))):
        own = dropped[labels[dropped.index] == label]
        step = own.step.mode()[0]
        raise InputError(
            f"Cleaning would leave no article of the class {label}. The reasons are: {some(own.reason.unique())}. "
            f"Look at the corpus with the audit command, or turn the step off with {step}=False (--{step} false)."
        )


def _rewrite(
    corpus: Corpus, dropped: pd.DataFrame, edits: Edits | None, files: tuple[Path, Path]
) -> tuple[Corpus, pa.Table]:
    """Write the corpus anew, a block at a time. Returns it, with what was changed."""
    keep = ~np.isin(np.arange(len(corpus)), dropped.index)
    reasons = dropped.astype(object).where(dropped.notna(), None).to_dict("index")
    changes, row = [], 0
    with writing(files[0]), pa.ipc.new_stream(str(files[0]), _TEXTS) as stream:
        for block in corpus.table.select(["id", "site", "title", "body"]).to_batches(BLOCK_ROWS):
            kept, made = [], []
            for article in block.to_pylist():
                texts = {"title": article["title"], "body": article["body"]}
                if row in reasons:
                    made.append(
                        {"id": article["id"], "action": REMOVED, "text": texts["title"]} | reasons[row]
                    )
                else:
                    for edit in edits(row, article["site"], texts) if edits else ():
                        made.append({"id": article["id"], "action": EDITED} | edit._asdict())
                    kept.append(texts)
                row += 1
            stream.write_batch(pa.RecordBatch.from_pylist(kept, _TEXTS))
            changes.append(pa.Table.from_pylist(made, CHANGES))
        facts = pa.ipc.open_stream(pa.memory_map(str(corpus.files[1]))).read_all().filter(keep)
        with pa.ipc.new_stream(str(files[1]), facts.schema) as facts_stream:
            facts_stream.write_table(facts)
    # The groups of copies are cached under the fingerprint.
    digest = xxhash.xxh3_128(corpus.fingerprint.encode())
    for file in files:
        with pa.memory_map(str(file)) as mapped:
            digest.update(mapped.read_buffer())
    return replace(corpus, files=files, fingerprint=digest.hexdigest()), pa.concat_tables(changes)
