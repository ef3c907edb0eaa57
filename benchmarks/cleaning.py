"""How well `clean` finds planted faults, and a sample of its edits to read.

    python benchmarks/cleaning.py planted CLEANED [--seeds 2]
    python benchmarks/cleaning.py edits PATH CLEANED

CLEANED is what `lightning-unreliable clean PATH` wrote. Faults are planted in it, so that the text is real and
every change that cleaning makes beyond them is a false one. Its time is in benchmarks/audit.py.
"""

import argparse
import random
import re
import tempfile
from collections import Counter

import pandas as pd

from lightning_unreliable import clean_corpus, read_corpus

PLACES = ["OSLO", "NEW YORK", "LIMA", "SAO PAULO", "ST. LOUIS", "KYIV/MINSK", "DAYTON, Ohio"]
PEOPLE = [
    f"{first} {last}"
    for first in ("Ana", "Bo", "Cy", "Dee", "Eli")
    for last in ("Ash", "Birch", "Cole", "Dunn")
]
# Title and body. The last two have no wording that the detector knows.
JUNK = [
    ("Attention Required! | Cloudflare", "One more step. Cloudflare Ray ID: {number}"),
    ("{title}", "Sucuri WebSite Firewall - Access Denied. Block ID: {number}"),
    ("404 - Page not found", "Try the search box, or go to the home page."),
    ("{title}", "Dieser Inhalt ist nur mit einem Abonnement lesbar."),
    ("Inicio", "Bienvenido a nuestro portal."),
]


def plant(
    frame: pd.DataFrame, rng: random.Random
) -> tuple[pd.DataFrame, set[str], list[tuple[str, str, str]]]:
    """The faulty corpus, the ids that must go, and the id, kind and text of each piece that must be cut."""
    articles = {row["id"]: row for row in frame.to_dict("records")}
    sites, labels = frame.site.value_counts().index[:20].tolist(), sorted(set(frame.label))
    rng.shuffle(sites)
    removed, pieces = set(), []

    def draw(size: int, site: str | None = None) -> list[dict]:
        rows = [row for row in articles.values() if row["id"] not in removed and site in (None, row["site"])]
        return rng.sample(rows, size)

    for (title, body), site in zip(JUNK, sites, strict=False):
        for row in draw(8, site):
            row |= {"title": title.format(**row), "body": body.format(number=rng.getrandbits(40))}
            removed.add(row["id"])
    for row in draw(30):
        row["body"] = ""
        removed.add(row["id"])

    def add(row: dict, kind: str, field: str, before: str = "", after: str = "") -> None:
        row[field] = before + row[field] + after
        pieces.append((row["id"], kind, (before + after).strip()))

    for row in articles.values():
        if row["id"] in removed or not row["title"]:
            continue
        if row["label"] == labels[0] and rng.random() < 0.6:
            add(row, "dateline", "body", before=f"{rng.choice(PLACES)} (Pinewire) - ")
        if row["label"] == labels[1] and rng.random() < 0.3:
            add(row, "credit", "body", after=f"\nFeatured image via {rng.choice(PEOPLE)}/Flickr")
        if row["label"] == labels[1] and rng.random() < 0.15:
            add(row, "title tag", "title", after=" [VIDEO]")
        if row["site"] in sites[5:9] and rng.random() < 0.6:
            add(
                row,
                "footer",
                "body",
                after=f"\nJoin {sites.index(row['site'])},000 readers who fund our work.",
            )

    for number, row in enumerate(draw(80)):
        copy = row | {"id": f"~{row['id']}", "date": None}
        if number < 30:  # a reprint, with another headline and one word in a hundred changed
            words = ["changed" if rng.random() < 0.01 else word for word in row["body"].split(" ")]
            copy |= {"title": f"Reprint {number}", "body": " ".join(words), "site": rng.choice(sites)}
        elif number < 50:
            copy["label"] = labels[row["label"] == labels[0]]
            removed.add(row["id"])
        articles[copy["id"]] = copy
        removed.add(copy["id"])
    return pd.DataFrame(articles.values()), removed, [piece for piece in pieces if piece[0] not in removed]


def planted(path: str, seeds: int) -> None:
    frame, counts = read_corpus(path).table.to_pandas(), Counter[str]()
    for seed in range(seeds):
        faulty, removed, pieces = plant(frame, random.Random(seed))
        with tempfile.TemporaryDirectory() as out:
            changes = clean_corpus(faulty, out).changes.to_pandas()
            kept = pd.read_parquet(f"{out}/articles.parquet").set_index("id")
        dropped = set(changes.id[changes.action == "removed"])
        counts.update(to_remove=len(removed), removed=len(dropped), removed_rightly=len(removed & dropped))
        texts, by_id = kept.title + "\n" + kept.body, pd.DataFrame(pieces).groupby(0)[2].agg(" ".join)
        counts.update(to_cut=len(pieces), gone=sum(text not in texts.get(key, "") for key, _, text in pieces))
        cuts = changes[(changes.action == "edited") & ~changes.id.isin(removed)]
        right = pd.Series([row.text in by_id.get(row.id, "") for row in cuts.itertuples()], cuts.index)
        counts.update(cut=len(cuts), cut_rightly=int(right.sum()))
        print(f"seed {seed}, cuts beyond the planted ones:", cuts[~right].reason.value_counts().to_dict())
    for name, right, total in (
        ("recall of removals", "removed_rightly", "to_remove"),
        ("precision of removals", "removed_rightly", "removed"),
        ("recall of cuts", "gone", "to_cut"),
        ("precision of cuts", "cut_rightly", "cut"),
    ):
        print(f"{name}: {counts[right] / counts[total]:.3f} ({counts[right]:,} of {counts[total]:,})")


def edits(path: str, cleaned: str) -> None:
    """100 random edits, each between « and » in the original text, at its first occurrence."""
    originals = read_corpus(path).table.select(["id", "site", "title", "body"]).to_pandas().set_index("id")
    changes = pd.read_parquet(f"{cleaned}/changes.parquet").query("action == 'edited'")
    for edit in changes.sample(100, random_state=0).itertuples():
        before, _, after = originals.loc[edit.id, edit.field].partition(edit.text)
        shown = re.sub(r"\n+", "¶", f"{before[-50:]}«{edit.text}»{after[:50]}")
        print(f"{edit.reason} | {originals.site[edit.id]} | {shown}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["planted", "edits"])
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.what == "planted":
        planted(arguments.paths[0], arguments.seeds)
    else:
        edits(*arguments.paths)
