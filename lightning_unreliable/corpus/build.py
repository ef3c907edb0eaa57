"""Writes a corpus into the cache in one pass, holding only its short columns in memory.

The text goes to its file as it is read. Ids, the order of day and month and a site's domain depend on every
row, so the short columns are settled at the end, and go to a second file.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from lightning_unreliable.corpus import identity
from lightning_unreliable.corpus.articles import POSITION
from lightning_unreliable.corpus.cells import count, map_distinct, whole, with_columns
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.dates import parse_dates
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.hosts import PLATFORMS
from lightning_unreliable.corpus.outlets import is_unrelated
from lightning_unreliable.corpus.rows import PENDING, Rows
from lightning_unreliable.corpus.sources import Plan
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import counted, some

TEXT = pa.schema({"title": pa.string(), "body": pa.string()})
LEAST_BATCH_ROWS = 128
NO_TEXT = "no title or body"
REPEATED = "in a file that repeats others"


def write_corpus(
    name: str, plan: Plan, label_files: list[File], reading: Reading, text_file: Path, facts_file: Path
) -> None:
    reader = Rows(plan, label_files, reading)
    spool = reading.scratch_file()
    facts = _write_text(name, reader, spool)
    if reading.options.subset is not None and not reading.picked_subset:
        raise InputError(f"{name} has no subsets to choose from. Leave {option('subset')} out.")
    facts, about = _settle(facts, reader)
    keep = _kept(facts, reading.labelled)
    if limit := reading.options.per_site:
        beyond = _beyond_sample(facts, keep, limit)
        reason = f"beyond the sample of {counted(limit, 'article')} a site"
        facts = with_columns(facts, reason=pc.if_else(beyond, reason, facts["reason"]))
        keep = pc.and_not(keep, beyond)
    about["left_out"] = _left_out(facts.filter(pc.invert(keep)))
    if not keep.true_count:
        reasons = "; ".join(
            f"{reason}: {sum(counts.values()):,}" for reason, counts in about["left_out"].items()
        )
        told = " ".join(f"{note[0].upper()}{note[1:]}." for note in reading.notes)
        raise InputError(
            f"{name}: every row was left out ({reasons}). {told} Check those choices and the options."
        )

    still_wanted = keep.filter(whole(facts["written"]))
    if still_wanted.false_count:
        _write(text_file, TEXT, _filtered(spool, still_wanted))
    else:
        spool.replace(text_file)

    facts = facts.append_column(POSITION, pa.array(np.arange(len(facts)))).filter(keep)
    facts = with_columns(facts, label=pc.if_else(facts["reason"].is_null(), facts["label"], None))
    names = ["id", "site", "date", "label", *["part"] * (facts["part"].null_count < len(facts))]
    sites = set(facts["site"].unique().to_pylist())
    about["domains"] = {site: domain for site, domain in about["domains"].items() if site in sites}
    _note_on_kept(facts, reading)
    about |= {
        "fingerprint": identity.fingerprint(*(facts[name] for name in ["text", *names])),
        "synthetic": plan.synthetic,
        "outlet_choices": plan.outlet_choices,
        "notes": reading.notes,
    }
    facts = facts.select([*names, POSITION]).replace_schema_metadata({"corpus": json.dumps(about)})
    _write(facts_file, facts.schema, [facts])


def _write_text(name: str, reader: Rows, spool: Path) -> pa.Table:
    """Write the text of the rows that may stay, and return the short columns of all rows."""
    facts = []

    def text() -> Iterator[pa.Table]:
        with tqdm(desc=f"Reading {name}", unit=" articles", disable=None, delay=1, leave=False) as progress:
            for number, rows in reader:
                is_empty = pc.and_(pc.equal(rows["title"], ""), pc.equal(rows["body"], ""))
                rows = rows.append_column("empty", is_empty)
                written = _kept(rows, reader.reading.labelled)
                digests = identity.digests(rows["title"], rows["body"])
                extra = {"text": digests, "written": written, "source": np.full(len(rows), number, np.int32)}
                # Copied, since one buffer shared with the parser's batch would keep all its text in memory.
                facts.append(with_columns(rows.drop_columns(TEXT.names), **extra).take(np.arange(len(rows))))
                texts = rows.select(TEXT.names)
                yield texts.filter(written) if written.false_count else texts  # filtering copies
                progress.update(len(rows))

    _write(spool, TEXT, text())
    if not facts:
        raise InputError(f"{name} holds no articles: its tables have no rows. Export or download it again.")
    return pa.concat_tables(facts).combine_chunks()


def _settle(facts: pa.Table, reader: Rows) -> tuple[pa.Table, dict[str, Any]]:
    """Decide what depends on all rows. Returns them, and what the `Corpus` is told besides."""
    reading, plan = reader.reading, reader.plan
    usual = _most_common_domains(facts)
    domains = {site: domain for site, (domain, _) in usual.items()} | plan.domains
    unlabelled: list[str] = []
    if reader.site_labels is not None:
        pending = pc.equal(facts["reason"], PENDING).fill_null(False)
        # A site that reprints on a platform, or links all over the web, does not take its host's rating.
        own = {
            site: domain
            for site, (domain, share) in usual.items()
            if (share >= 1 / 3 and domain not in PLATFORMS) or not is_unrelated(site, domain)
        } | plan.domains
        label, reason = reader.labels_of_sites(whole(facts["site"]), own)
        facts = with_columns(
            facts,
            label=pc.if_else(pending, label, facts["label"]),
            reason=pc.if_else(pending, reason, facts["reason"]),
        )
        sizes = count(facts["site"].filter(facts["label"].is_null()).drop_null())
        unlabelled = sorted(sizes, key=lambda site: (-sizes[site], site))
        reading.notes += reader.site_labels.notes(unlabelled, own)
    reading.notes += reader.labeller.notes()
    facts = _join_false_and_fake(facts, reading)

    dates = parse_dates(facts["date"], reading.options.date_order)
    if dates.order:
        reading.note(f"dates such as 01/02/2020 were read with the {dates.order.replace('_', ' ')}")
    if dates.ambiguous:
        reading.note(f"dates such as {dates.ambiguous} are null until --data.date_order gives their order")
    if dates.impossible.true_count:
        examples = sorted(facts["date"].filter(dates.impossible).unique().to_pylist())
        shown = some((example[:40] for example in examples), 3)
        reading.note(f"impossible dates, made null: {dates.impossible.true_count:,} ({shown})")
    facts = with_columns(facts, date=dates.days)

    is_original = pa.array(~identity.repeated_rows(facts))
    if repeats := facts["source"].filter(pc.invert(is_original)).unique().to_pylist():
        reading.note(f"repeats of other files: {some(Path(plan.sources[at].name).name for at in repeats)}")
    ids, replaced = identity.unique_ids(facts.filter(is_original))
    if replaced:
        reading.note(
            f"{replaced:,} articles share their id with another, and got one made from their content"
        )
    facts = with_columns(
        facts,
        id=pc.replace_with_mask(whole(facts["id"]), is_original, ids),
        reason=pc.if_else(is_original, facts["reason"], REPEATED),
    )
    return facts, {"domains": domains, "unlabelled_sites": unlabelled, "ambiguous_date": dates.ambiguous}


def _kept(facts: pa.Table, labelled: bool) -> pa.Array:
    reason = facts["reason"].fill_null(PENDING)
    allowed = pc.equal(reason, PENDING) if labelled else pc.not_equal(reason, REPEATED)
    return whole(pc.and_not(allowed, facts["empty"]))


def _beyond_sample(facts: pa.Table, keep: pa.Array, limit: int) -> pa.Array:
    """Which kept rows come after the first `limit` of their site, in a random order."""
    rows = np.flatnonzero(pc.and_(keep, whole(facts["site"].is_valid())))
    rows = rows[identity.shuffled_rows(facts.select(["id"]).take(rows))]
    sites = facts["site"].take(rows).to_pandas()
    return pa.array(np.isin(np.arange(len(facts)), rows[sites.groupby(sites).cumcount() >= limit]))


def _left_out(facts: pa.Table) -> dict[str, dict[str, int]]:
    reasons = pc.if_else(facts["empty"], NO_TEXT, facts["reason"])
    labels = facts["label"].fill_null("unlabelled")
    return {reason: count(labels.filter(pc.equal(reasons, reason))) for reason in sorted(count(reasons))}


def _most_common_domains(facts: pa.Table) -> dict[str, tuple[str, float]]:
    """Each site's most common domain, and its share of the site's links."""
    links = facts.select(["site", "domain"]).drop_null()
    pairs, totals = links.group_by(["site", "domain"]).aggregate([([], "count_all")]), count(links["site"])
    rarest_first = pairs.sort_by(
        [("site", "ascending"), ("count_all", "ascending"), ("domain", "descending")]
    )
    return {
        row["site"]: (row["domain"], row["count_all"] / totals[row["site"]])
        for row in rarest_first.to_pylist()
    }


def _join_false_and_fake(facts: pa.Table, reading: Reading) -> pa.Table:
    """Where some files say true or fake and the others true or false, there are two classes, not three."""
    if reading.options.label_map or count(facts["label"].drop_null()).keys() != {"true", "fake", "false"}:
        return facts
    true, fake, false = (
        count(facts["source"].filter(pc.equal(facts["label"], word))).keys()
        for word in ("true", "fake", "false")
    )
    if fake & false or not true >= fake | false:
        return facts
    reading.note("labels: false is fake, as no file uses both words")
    return with_columns(
        facts, label=map_distinct(facts["label"], lambda label: "fake" if label == "false" else label)
    )


def _note_on_kept(facts: pa.Table, reading: Reading) -> None:
    if 0 < facts["part"].null_count < len(facts):
        reading.note(
            f"{facts['part'].null_count:,} articles are in no part, since theirs is not named train, val or test"
        )
    sizes = count(facts["label"].drop_null())
    undated = count(facts["label"].filter(facts["date"].is_null()).drop_null())
    for label, own in undated.items():
        others, other_size = sum(undated.values()) - own, sum(sizes.values()) - sizes[label]
        if own > max(others, 1) and other_size and own / sizes[label] >= 2 * others / other_size:
            reading.note(
                f"{own:,} of the {own + others:,} articles without a date are {label}, so a split by time "
                f"leaves out {own / sizes[label]:.0%} of that class and {others / other_size:.0%} of the rest"
            )


def _filtered(spool: Path, keep: pa.Array) -> Iterator[pa.Table]:
    start = 0
    with pa.OSFile(str(spool)) as stream:
        for batch in pa.ipc.open_stream(stream):
            yield pa.table(batch.filter(keep.slice(start, len(batch))))
            start += len(batch)


def _write(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pa.OSFile(str(path), "wb") as out, pa.ipc.new_stream(out, schema) as writer:
        held: list[pa.Table] = []
        for table in tables:
            held.append(table)
            # A folder can have a file an article, and a batch an article would slow everything that follows.
            if sum(map(len, held)) >= LEAST_BATCH_ROWS:
                writer.write_table(pa.concat_tables(held).combine_chunks())
                held = []
        if held:
            writer.write_table(pa.concat_tables(held).combine_chunks())
