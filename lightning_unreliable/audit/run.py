"""The audit as one call."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lightning_unreliable.audit.checklist import checklist
from lightning_unreliable.audit.checks import run_checks
from lightning_unreliable.audit.commands import source_words
from lightning_unreliable.audit.evidence import Evidence
from lightning_unreliable.audit.finding import Finding
from lightning_unreliable.audit.growth import Growth, measure_growth
from lightning_unreliable.audit.options import AuditOptions
from lightning_unreliable.audit.overview import overview
from lightning_unreliable.audit.page import audit_page
from lightning_unreliable.audit.result import STRATEGY_NAMES, Audit
from lightning_unreliable.corpus import read_corpus
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.grid import FOLDED
from lightning_unreliable.probes import identity
from lightning_unreliable.splits.files import filling, require_unused
from lightning_unreliable.storage import write_json, write_parquet, write_text
from lightning_unreliable.tables import take_rows
from lightning_unreliable.text.giveaways import CLASS_SAMPLE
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

    audit = make_audit(Evidence(read_corpus(path, **reading), options, source_words(path, reading)))
    if folder:
        with filling(folder) as path_of:
            write_parquet(path_of(FLAGGED), audit.flagged)
            write_json(path_of(JSON), audit.as_json())
            write_text(path_of(REPORT), audit_page(audit))
    return audit


def make_audit(evidence: Evidence) -> Audit:
    corpus = evidence.corpus
    if len(corpus.classes) > MOST_CLASSES:
        raise InputError(
            f"{corpus.name} has {len(corpus.classes):,} classes, and an audit takes up to {MOST_CLASSES}. "
            f"Check {option('columns.label')}, or merge classes with {option('label_map')}."
        )
    if not evidence.inputs:
        raise InputError(
            f"{corpus.name} has no text. Name its columns with {option('columns.title')} and "
            f"{option('columns.body')}."
        )
    checks, clean = run_checks(evidence), evidence.clean_command()
    try:
        growth: Growth | str = measure_growth(evidence)
    except InputError as error:
        growth = str(error)
    strategies = [name for name in STRATEGY_NAMES if name != "given" or "part" in evidence.frame]
    return Audit(
        corpus=overview(evidence),
        options=evidence.options,
        results=evidence.results,
        refused=evidence.refused,
        lacks={name: lack for name in strategies if (lack := evidence.lack(name))},
        growth=growth,
        salient=evidence.salient,
        checks=checks,
        flagged=_flagged(evidence, checks),
        checklist=checklist(evidence, checks),
        sampling=_sampling(evidence),
        # Cleaning writes folds too.
        command=clean if evidence.has_junk else evidence.split_command("site_time", "site", FOLDED, "time"),
        clean_command=clean
        if evidence.has_junk or any(finding.command == clean for finding in checks)
        else None,
    )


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
        f"Phrases and formatting that give a class away are looked for in up to {CLASS_SAMPLE} articles a class.",
        "Every other check reads every article.",
    ]
