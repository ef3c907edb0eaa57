"""The audit as one call."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lightning_unreliable.audit.checklist import checklist
from lightning_unreliable.audit.checks import run_checks
from lightning_unreliable.audit.evidence import Evidence, flags
from lightning_unreliable.audit.finding import Finding
from lightning_unreliable.audit.options import AuditOptions
from lightning_unreliable.audit.overview import overview
from lightning_unreliable.audit.page import audit_page
from lightning_unreliable.audit.result import Audit
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.errors import InputError
from lightning_unreliable.probes import identity
from lightning_unreliable.splits.files import require_unused
from lightning_unreliable.storage import write_json, write_parquet, write_text
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.sampling import REFERENCE_SAMPLE, SITE_SAMPLE

REPORT = "report.html"
JSON = "audit.json"
FLAGGED = "flagged.parquet"
MOST_CLASSES = 50


def audit_corpus(
    path: Any, out: str | PathLike | None = None, options: AuditOptions | None = None, **reading: Any
) -> Audit:
    """Measure what a model could cheat on in a corpus.

    Args:
        path: Whatever `read_corpus` reads, or a `Corpus`.
        out: A new or empty folder for report.html, audit.json and flagged.parquet. None writes nothing.
        options: The number of seeds, and so on.
        reading: The keywords of `read_corpus`, such as `columns` and `label_map`.

    >>> audit = audit_corpus("demo", options=AuditOptions(seeds=1))
    >>> audit.findings[0].check, audit.findings[0].severity
    ('site_gap', 'critical')
    """
    options = options or AuditOptions()
    options.check()
    folder = None if out is None else Path(out).expanduser().resolve()
    if folder:
        require_unused(folder)

    corpus = read_corpus(path, **reading)
    if len(corpus.classes) > MOST_CLASSES:
        raise InputError(
            f"{corpus.name} has {len(corpus.classes):,} classes, and an audit takes up to {MOST_CLASSES}. "
            "Check --data.columns.label, or merge classes with --data.label_map."
        )
    paths = path if isinstance(path, list | tuple) else [path]
    source = [str(own) if isinstance(own, str | PathLike) else "PATH" for own in paths]
    evidence = Evidence(corpus, options, [*source, *flags(reading, "--data.")])
    if not evidence.inputs:
        raise InputError(
            f"{corpus.name} has no text. Name its columns with --data.columns.title and --data.columns.body."
        )
    checks = run_checks(evidence)
    audit = Audit(
        corpus=overview(evidence),
        options=options,
        grid=evidence.grid,
        shortcuts=evidence.shortcuts,
        salient=evidence.salient,
        checks=checks,
        flagged=_flagged(evidence, checks),
        checklist=checklist(evidence, checks),
        sampling=_sampling(evidence),
        command=evidence.split_command("site_time", "site", "time"),
    )
    if folder:
        require_unused(folder)  # another audit may have taken it meanwhile
        write_parquet(folder / FLAGGED, audit.flagged)
        write_json(folder / JSON, audit.as_json())
        write_text(folder / REPORT, audit_page(audit))
    return audit


def _flagged(evidence: Evidence, findings: list[Finding]) -> pa.Table:
    checks, groups, rows = list[str](), list[str](), list[int]()
    for finding in findings:
        if finding.articles is not None:
            checks += [finding.check] * len(finding.articles)
            groups += map(str, finding.articles)
            rows += finding.articles.index.tolist()
    articles = take_rows(evidence.corpus.table.select(["id", "site", "label", "title"]), np.array(rows, int))
    columns = {"check": pa.array(checks, pa.string()), "group": pa.array(groups, pa.string())}
    table = pa.table(columns | dict(zip(articles.column_names, articles.columns, strict=True)))
    return table.sort_by([(name, "ascending") for name in ("check", "group", "id")])


def _sampling(evidence: Evidence) -> list[str]:
    probed, total = len(evidence.probes.corpus), len(evidence.corpus)
    return [
        f"The probes and salient words use a random sample of {probed:,} of the {total:,} articles."
        if probed < total
        else "The probes and salient words draw on all the articles.",
        f"Boilerplate and self-naming are measured on up to {SITE_SAMPLE} articles a site, against up to "
        f"{REFERENCE_SAMPLE:,} from all sites.",
        f"Site identity is measured on up to {SITE_SAMPLE} articles from each of the "
        f"{identity.MOST_SITES} largest sites.",
        "Every other check reads every article.",
    ]
