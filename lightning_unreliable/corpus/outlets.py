"""Which sites are one publisher: an outlet. Splits deal outlets, so that none is on both sides."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.cells import Column, map_distinct
from lightning_unreliable.corpus.hosts import OWN_SHORT_DOMAINS, PLATFORMS
from lightning_unreliable.corpus.sites import fold_name, site_of, stem_of
from lightning_unreliable.errors import option
from lightning_unreliable.terminal import some

type Domains = Mapping[str, str | None]
"""The usual domain of each site, where it is known."""
type Choices = Mapping[str, str | None]
"""The user's word: `{a: b}` joins a to b, and `{a: None}` parts a from all but those joined to it."""

MOST_NAMES = 5
"""A domain with more unrelated names than this is taken for a platform."""
_LISTED = 30

# The kinds of evidence, the strongest first.
_CHOSEN, _DOMAIN, _SUFFIX, _NAME = range(4)
type _Clue = tuple[int, str]


@dataclass(frozen=True)
class Outlet:
    """Two or more sites that are one publisher."""

    name: str
    """One of the sites: the shortest domain, or else the shortest name."""
    sites: tuple[str, ...]
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return f"{' = '.join(self.sites[:_LISTED])}{' = ...' * (len(self.sites) > _LISTED)} ({some(self.reasons, 3)})"


def find_outlets(
    sites: Iterable[str], domains: Domains | None = None, choices: Choices | None = None
) -> list[Outlet]:
    """The outlets that have several sites, with the evidence. Sites can be names, hosts or URLs.

    >>> print(*find_outlets(["bbc.com", "bbc.co.uk", "The Quill", "quill.org", "cnn.com"]), sep="\\n")
    The Quill = quill.org (the same name)
    bbc.co.uk = bbc.com (only the suffix differs)
    """
    return _find({(site, (domains or {}).get(site)) for site in sites}, choices or {})


def group_outlets(
    sites: Iterable[str], domains: Domains | None = None, choices: Choices | None = None
) -> dict[str, str]:
    """The outlet of every site. A site that stands alone is its own outlet.

    >>> group_outlets(["cnn", "cnn.com", "fox", "foxnews.com", "quill"], {"fox": "foxnews.com"})
    {'cnn': 'cnn.com', 'cnn.com': 'cnn.com', 'fox': 'foxnews.com', 'foxnews.com': 'foxnews.com', 'quill': 'quill'}
    """
    alone = {site: site for site in sorted(set(sites))}
    return alone | _by_site(find_outlets(alone, domains, choices))


def outlet_column(sites: Column, outlets: Mapping[str, str] | None = None) -> pa.Array:
    """The outlet of each row, null where the site is. Without `outlets`, sites are grouped by their names."""
    sites = sites.cast(pa.string())
    known = group_outlets(pc.unique(sites).drop_null().to_pylist()) if outlets is None else outlets
    return map_distinct(sites, lambda site: known.get(site, site))


def in_training(
    sites: Iterable[str], domains: Domains, training: Domains, choices: Choices | None = None
) -> list[bool | None]:
    """Whether each site is of an outlet that a model was trained on. `training` has those sites' domains.

    One outlet can have unrelated names, so a site is known to be new only if it and every training site
    have a domain. Otherwise the answer is None.

    >>> in_training(["a", "b", "ab.co.uk", "c", "d"], {"b": "ab.com", "c": "cd.com"}, {"a": "ab.com"})
    [True, True, True, False, None]
    """
    asked = [(site, domains.get(site)) for site in sites]
    outlet = _by_site(_find({*asked, *training.items()}, choices or {}))
    trained = {outlet.get(site, site) for site in training}
    complete = bool(training) and all(_domain(site, domain) for site, domain in training.items())
    return [
        True if outlet.get(site, site) in trained else False if complete and _domain(site, domain) else None
        for site, domain in asked
    ]


def outlet_notes(
    sites: Iterable[str], domains: Domains | None = None, choices: Choices | None = None
) -> list[str]:
    """Lines for a corpus's summary: which sites were grouped and why, and what was not."""
    pairs = {(site, (domains or {}).get(site)) for site in sites}
    notes = []
    if outlets := _find(pairs, choices or {}):
        notes.append(f"sites that count as one outlet, which {option('outlets')} can part or join:")
        notes += [f"  {outlet}" for outlet in outlets[:_LISTED]]
        if len(outlets) > _LISTED:
            notes.append(f"  and {len(outlets) - _LISTED:,} more")
    if crowded := sorted(_crowded(pairs) - PLATFORMS):
        notes.append(f"domains of many unrelated sites, taken for platforms and not outlets: {some(crowded)}")
    present = {_plain(name) for pair in pairs for name in pair if name}
    if absent := [str(name) for name in choices or {} if _plain(name) not in present]:
        notes.append(f"named in {option('outlets')}, but not in the corpus: {some(absent)}")
    members = _by_site(outlets)
    grouped = {_plain(name) for pair in pairs if pair[0] in members for name in pair if name}
    if lone := [
        str(name) for name, to in (choices or {}).items() if to and _plain(name) in present - grouped
    ]:
        notes.append(f"named in {option('outlets')}, but joined to no other site: {some(lone)}")
    return notes


def _find(pairs: set[tuple[str, str | None]], choices: Choices) -> list[Outlet]:
    """Join the sites that share a clue, with a union-find."""
    holders: dict[_Clue, set[str]] = defaultdict(set)
    for site, clue in _clues(pairs, choices):
        holders[clue].add(site)

    parent: dict[str, str] = {}

    def root(site: str) -> str:
        while parent.setdefault(site, site) != site:
            parent[site] = parent[parent[site]]
            site = parent[site]
        return site

    links = []
    for clue, (first, *others) in sorted(item for item in holders.items() if len(item[1]) > 1):
        for other in others:
            if root(other) != root(first):
                parent[root(other)] = root(first)
                links.append((first, clue))

    members, reasons = defaultdict(list), defaultdict(list)
    for site in sorted(parent):
        members[root(site)].append(site)
    for site, (kind, value) in links:
        words = ("joined by option", f"the domain {value}", "only the suffix differs", "the same name")
        reasons[root(site)].append(words[kind])
    return [
        Outlet(min(sites, key=_preference), tuple(sites), tuple(dict.fromkeys(reasons[group])))
        for group, sites in members.items()
    ]


def _clues(pairs: set[tuple[str, str | None]], choices: Choices) -> Iterator[tuple[str, _Clue]]:
    """What each site has that another site of its publisher could have too."""
    chosen = {_plain(site): None if to is None else _plain(to) for site, to in choices.items()}
    parted = {site for site, to in chosen.items() if to in (None, site)}
    joined = _join_chains({site: to for site, to in chosen.items() if to and site not in parted})
    ends, crowded = {*joined.values(), *parted}, _crowded(pairs)
    for site, usual in pairs:
        plain = _plain(site)
        end = joined.get(plain, plain)
        yield site, (_CHOSEN if end in ends else _NAME, end)
        if end in parted:
            continue
        if "." not in plain:
            yield site, (_NAME, _without_the(plain))
        domain = _domain(site, usual)
        if domain is None or domain in parted:
            continue
        if (end := joined.get(domain, domain)) in ends:
            yield site, (_CHOSEN, end)
        # A platform is evidence only for the site that is the platform itself.
        if domain == plain or not (
            domain in PLATFORMS or (domain in crowded and is_unrelated(plain, domain))
        ):
            domain = OWN_SHORT_DOMAINS.get(domain, domain)
            yield site, (_DOMAIN, domain)
            if stem := stem_of(domain):
                yield site, (_SUFFIX, stem)
                yield site, (_NAME, _without_the(fold_name(stem)))
                yield site, (_NAME, _without_the(fold_name(domain)))


def _join_chains(steps: dict[str, str]) -> dict[str, str]:
    """Where each chain of joins ends. A circle ends at one of its names."""
    ends: dict[str, str] = {}
    for site in steps:
        path: dict[str, None] = {}
        while site in steps and site not in ends and site not in path:
            path[site] = None
            site = steps[site]
        ends |= dict.fromkeys(path, ends.get(site, site))
    return ends


def _crowded(pairs: set[tuple[str, str | None]]) -> set[str]:
    names = defaultdict(set)
    for site, usual in pairs:
        if (domain := _domain(site, usual)) and is_unrelated(_plain(site), domain):
            names[domain].add(_plain(site))
    return {domain for domain, unrelated in names.items() if len(unrelated) > MOST_NAMES}


def is_unrelated(site: str, domain: str) -> bool:
    """Whether a site's name does not spell the domain."""
    return _without_the(fold_name(stem_of(domain) or domain)) not in fold_name(site)


def _plain(site: object) -> str:
    return site_of(str(site)) or str(site)


def _domain(site: str, usual: str | None) -> str | None:
    """Stored runs can hold a domain that is no outlet's, such as archive.org, so it is read again."""
    return next((plain for name in (site, usual) if name and "." in (plain := site_of(name) or "")), None)


def _without_the(name: str) -> str:
    short = name.removeprefix("the").removesuffix("the")
    return short if len(short) >= 3 else name


def _preference(site: str) -> tuple[bool, int, str]:
    return "." not in site, len(site), site


def _by_site(outlets: list[Outlet]) -> dict[str, str]:
    return {site: outlet.name for outlet in outlets for site in outlet.sites}
