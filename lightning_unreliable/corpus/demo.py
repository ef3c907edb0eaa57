"""A synthetic corpus whose truth is known. Its outlets, towns and stories are invented.

Each site has a house style: its name as a kicker, its home town and a sign-off. The style says nothing about
the label of another site. The true signal is an article's tone, which only tends to follow its label.
"""

import random
from datetime import date, timedelta
from itertools import product

import pyarrow as pa

FIRST_DAY = date(2021, 1, 1)

# The true signal: how a headline of each tone ends, and how its sentences begin.
ENDINGS = {
    "reliable": ["officials say", "records show", "audit finds", "study suggests", "survey finds"],
    "unreliable": ["shocking truth", "total hoax", "secret plot", "cover-up exposed", "insiders panic"],
}
OPENINGS = {
    "reliable": ["Officials confirmed that", "Records show that", "An audit found that"],
    "unreliable": ["They are hiding that", "Insiders whisper that", "Nobody dares admit that"],
}


def _words(text: str) -> list[str]:
    return text.split()


_EMBLEMS = _words("""Lantern Anchor Compass Falcon Kettle Orchard Pebble Quill Ribbon Saddle Timber Velvet Walnut
Badger Candle Dolphin Ember Feather Granite Harbor Ivory Jasmine Kite Lemon Maple Needle Otter Pepper Rocket
Silver Tiger Umbrella Violet Whistle Arrow Button Copper Drum Engine Fountain""")
_TOWNS = [
    start + end
    for start, end in product(
        _words("Brin Quel Dov Zan Mur Tol Vesk Plim Yar Osk Frem Jul Nib Grel Huv Wex Krin Sul Ept Lom"),
        _words("amere owick udale ibrook eholt ovale ustead agate ifen emoor"),
    )
]
_ACTORS = _words("""council farmers nurses teachers engineers regulators voters builders pilots grocers students
judges bankers drivers miners tenants doctors inspectors retailers unions""")
_ACTS = _words("""delay approve reject expand review fund question cancel debate revise back halt propose defend
audit extend""")
_TOPICS = _words("""water school bridge vaccine housing transit energy pension harvest clinic airport library
broadband flood parking recycling tourism fishing forest stadium""")
_THINGS = _words("plan budget rules contract project fees trial deal tax permit grant program")
_TIMES = _words("Monday Tuesday Wednesday Thursday Friday Saturday Sunday")


def generate(
    seed: int = 0,
    articles: int = 1400,
    sites: int = 40,
    *,
    style: float = 0.95,
    signal: float = 0.7,
    syndicated: float = 0.03,
    days: int = 730,
    sentences: int = 6,
) -> pa.Table:
    """Generate a corpus. Half of its sites are reliable.

    Args:
        seed: The same arguments always give the same table.
        articles: How many articles, shared unequally between the sites.
        sites: How many sites, 200 at most.
        style: The chance that an article shows its site's house style, unless it is syndicated.
        signal: The chance that an article's tone is its label. No model beats this on unseen sites.
        syndicated: The chance that an article is a copy from another site of the same label.
        days: How many days the dates span.
        sentences: How many sentences a body has.

    Returns:
        The columns id, title, body, site, url, date, label and part, and the truth: `tone` (the label that the
        wording suggests), `styled`, and `copy_of` (the original's id, or null).
    """
    rng = random.Random(seed)
    towns = rng.sample(_TOWNS, sites)
    labels = list(ENDINGS)
    # Sites come in pairs of one size, so the classes are about equal and size says nothing of the label.
    weights = [1 / (index // 2 + 6) for index in range(sites)]
    owners = [*range(sites), *rng.choices(range(sites), weights, k=max(articles - sites, 0))][:articles]
    rows: list[dict] = []
    for number, owner in enumerate(owners):
        town, emblem, label = towns[owner], _EMBLEMS[owner % len(_EMBLEMS)], labels[owner % 2]
        site = f"{town} {emblem}"
        day = FIRST_DAY + timedelta(rng.randrange(days))
        original = rng.choice(rows) if rows and rng.random() < 2 * syndicated else None
        if original and original["label"] == label and original["site"] != site and not original["copy_of"]:
            # A wire story has no house style anywhere, or a copy would show one site's style on another.
            original["house"] = None
            day = original["date"] + timedelta(rng.randrange(3))
            story = original | {"copy_of": original["id"]}
        else:
            tone = label if rng.random() < signal else labels[1 - owner % 2]
            story = _story(rng, tone, sentences) | {"house": (town, emblem) if rng.random() < style else None}
        url = f"https://{town}-{emblem}.example/{number}".lower()
        rows.append(
            story | {"id": f"demo-{number:05}", "site": site, "url": url, "date": day, "label": label}
        )
    rows = list(map(_in_house_style, rows))
    for row in rows:  # by article, and so leaky, as most published splits are
        [row["part"]] = rng.choices(("train", "val", "test"), (8, 1, 1))
    order = ["id", "title", "body", "site", "url", "date", "label", "part", "tone", "styled", "copy_of"]
    return pa.Table.from_pylist(rows).select(order)


def _story(rng: random.Random, tone: str, sentences: int) -> dict:
    def event() -> str:
        return " ".join(map(rng.choice, (_ACTORS, _ACTS, _TOPICS, _THINGS)))

    title = f"{event()}, {rng.choice(ENDINGS[tone])}"
    lines = [
        f"{rng.choice(OPENINGS[tone])} {rng.randrange(2, 900)} {event()} on {rng.choice(_TIMES)} "
        f"while {event()}."
        for _ in range(sentences)
    ]
    return {"title": title, "body": " ".join(lines), "tone": tone, "copy_of": None}


def _in_house_style(row: dict) -> dict:
    title, body, house = row["title"], row["body"], row.pop("house")
    if house:
        town, emblem = house
        title = f"{emblem}: {town} {title} | {emblem}"
        body = f"{body} Read more from {town} in the {emblem} every morning."
    return row | {"title": title[0].upper() + title[1:], "body": body, "styled": bool(house)}
