"""Corpora that are plain tables, but whose columns or codes need to be known."""

import re

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.file_names import parts_by_name
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.sources import Layout, Plan, Source

RECOVERY = Layout(
    "ReCOVery",
    signature=["news_id", "publisher", "body_text", "reliability"],
    codes={"reliability": {"1": "reliable", "0": "unreliable"}},
)

# The label follows the subreddit, which is therefore the site. `domain` is where the linked image lies.
# True is 1 in the 2-way column, and 0 in the others.
FAKEDDIT = Layout(
    "r/Fakeddit",
    signature=["subreddit", "2_way_label"],
    columns={"title": ["title", "clean_title"], "site": ["subreddit"], "url": [], "label": ["2_way_label"]},
    codes={
        "2_way_label": {"1": "reliable", "0": "unreliable"},
        "3_way_label": {"0": "reliable", "1": "fake with true text", "2": "fake with false text"},
        "6_way_label": {
            "0": "reliable",
            "1": "satire",
            "2": "false connection",
            "3": "imposter content",
            "4": "manipulated content",
            "5": "misleading content",
        },
    },
)

LIAR = Layout("LIAR", columns={"id": ["1"], "label": ["2"], "title": ["3"]})
_LIAR_START = re.compile(rb"\d+\.json\t(?:true|false|pants-fire|(?:half|mostly|barely)-true)\t")


def claim_liar(plan: Plan, wanted: formats.Wanted, reading: Reading) -> None:
    """LIAR has no header, so it is known by its first two cells."""
    files = list(filter(_is_liar, plan.files))
    plan.take(files)
    headless = formats.Wanted.of((), ())
    for file, part in zip(files, parts_by_name([file.name for file in files]), strict=True):
        plan.sources.append(Source(file.name, formats.read_file(file, headless, reading), LIAR, part=part))


def _is_liar(file: File) -> bool:
    return file.suffix == ".tsv" and _LIAR_START.match(formats.first_bytes(file)) is not None
