"""Labels that are given by site, in a table of their own."""

import difflib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.cells import as_text, cell_text
from lightning_unreliable.corpus.columns import KEY, LAST_LABEL_NAMES, NAMES, VALUE, Header
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.labels import MISSING, NO_LABEL, Labeller, Outcome, fold_label, outcomes
from lightning_unreliable.corpus.layouts import nela
from lightning_unreliable.corpus.options import ReadOptions
from lightning_unreliable.corpus.sections import Section, narrowest
from lightning_unreliable.corpus.sites import domain_of, fold_name
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.terminal import some

SITE_NAMES = [*NAMES["site"], *NAMES["url"], "name", KEY]
LABEL_NAMES = ["aggregated_label", *NAMES["label"], "nela_gt_label", "factual_reporting", *LAST_LABEL_NAMES]

UNLISTED = Outcome(None, "no label for the site")
CONFLICTING = Outcome(None, "two labels for the site")
LISTED_SITES = 8
MOST_NUMBERED_CLASSES = 10

_SCORE = re.compile(r"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?) ?%?")
_CUTS = f"{option('site_labels_cuts')}, as in '{{unreliable: 0, reliable: 0.6}}'"


class SiteLabels:
    """A site is looked up by itself, by its folded spelling, and last by its most common domain.

    A row for a section or a subdomain labels only the articles whose links lie within it.
    """

    def __init__(self) -> None:
        self.outcomes: dict[str, set[Outcome]] = defaultdict(set)
        self.spellings: dict[str, set[Outcome]] = defaultdict(set)
        self.sections: dict[str, dict[Section, set[Outcome]]] = defaultdict(lambda: defaultdict(set))
        self.has_domains = False

    def read(
        self,
        file: File,
        reading: Reading,
        site_of: Callable[[str], str | None],
        labeller: Labeller,
        for_nela: bool,
    ) -> None:
        options = reading.options
        given = (options.site_labels_site, options.site_labels_label)
        wanted = replace(formats.Wanted.of([*SITE_NAMES, *LABEL_NAMES], given), by_site=True)
        for table in formats.read_file(file, wanted, reading):
            header = Header(file.name, table.column_names)
            if for_nela and options.site_labels_label is None:
                nela.check_labels(header, LABEL_NAMES)
            site_at, label_at = _positions(header, options)
            reading.note(
                f"labels by site from {file.basename}: site={header.names[site_at]}, label={header.names[label_at]}"
            )
            corpus, codes = nela.label_codes(header.names[label_at], for_nela)
            names, values = (as_text(table[at]).to_pylist() for at in (site_at, label_at))
            values = _cut(values, options, f"{file.name}: the column {header.names[label_at]}")
            if options.site_labels_cuts:
                codes = {fold_label(name): cell_text(name) for name in options.site_labels_cuts}
            for name, value in zip(names, values, strict=True):
                outcome = labeller(value, codes, corpus)
                if (site := site_of(name)) and outcome.reason != NO_LABEL:
                    self._add(name, site, outcome)

    def _add(self, name: str, site: str, outcome: Outcome) -> None:
        domain = domain_of(name)
        if domain and any(section := Section.of(name, domain)):
            self.sections[domain][section].add(outcome)
        else:
            self.outcomes[site].add(outcome)
            self.spellings[fold_name(site)].add(outcome)
            self.has_domains |= "." in site

    def of_links(self, links: pa.Array, domains: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The label and the reason of each link's narrowest section. Both are null outside every section."""
        is_rated = pc.is_in(domains, pa.array(list(self.sections), pa.string()))
        return outcomes(pc.if_else(is_rated, links, None), self._of_link)

    def _of_link(self, url: str) -> Outcome:
        domain = domain_of(url) or ""
        sections = self.sections.get(domain, {})
        return _only(sections[section]) if (section := narrowest(sections, url, domain)) else Outcome(None)

    def __call__(self, site: str, domains: Mapping[str, str]) -> Outcome:
        return _only(self._listed(site, domains))

    def _listed(self, site: str, domains: Mapping[str, str]) -> set[Outcome] | None:
        # The name newscomau may stand for the host news.com.au, but one host never stands for another.
        spelled = self.outcomes.get(fold_name(site)) if "." in site else self.spellings.get(site)
        return self.outcomes.get(site) or spelled or self.outcomes.get(domains.get(site, ""))

    def notes(self, sites: Iterable[str], domains: Mapping[str, str]) -> list[str]:
        """Name those of `sites` that got no label, in the order given."""
        found = {site: self(site, domains) for site in sites}
        lines = []
        if unlisted := [site for site, outcome in found.items() if outcome == UNLISTED]:
            shown = [*map(self._with_suggestion, unlisted[:LISTED_SITES]), *unlisted[LISTED_SITES:]]
            lines.append(
                f"sites without a label: {some(shown, LISTED_SITES)}. --data.site_aliases joins another spelling"
            )
        in_part = (
            section.link(domain)
            for domain in (domains.get(site, site) for site in unlisted)
            for section in self.sections.get(domain, ())
        )
        if sections := some(in_part):
            lines.append(
                f"these rows label only the articles whose links lie within them: {sections}. "
                "To label all of a site, give it a row of its own"
            )
        if conflicting := [site for site, outcome in found.items() if outcome == CONFLICTING]:
            lines.append(f"sites with two labels: {some(conflicting, 20)}")
        return lines

    def _with_suggestion(self, site: str) -> str:
        # Domains that are spelled alike, such as theonion.com and theunion.com, are strangers.
        stem = site.partition(".")[0]
        stems = {
            listed.partition(".")[0]: listed
            for listed in sorted(self.outcomes)
            if "." not in site or "." not in listed or listed.startswith(f"{stem}.")
        }
        near = difflib.get_close_matches(stem, stems, n=1, cutoff=0.85)
        return f"{site} (near {stems[near[0]]})" if near else site


def _only(found: set[Outcome] | None) -> Outcome:
    return UNLISTED if not found else CONFLICTING if len(found) > 1 else next(iter(found))


def _positions(header: Header, options: ReadOptions) -> tuple[int, int]:
    """The columns of the sites and of their labels."""

    def position(role: str, given: str | int | None, usual: list[str], more: str = "") -> int:
        argument = f"site_labels_{role}"
        if given is not None:
            return header.require(given, argument)
        if not (found := header.first(usual, argument)):
            raise header.lacks(
                f"for the {role}", f"Give {option(argument)} its name, or its position from 1.{more}"
            )
        return found[0]

    site_at = position("site", options.site_labels_site, SITE_NAMES)
    for_scores = (
        "" if options.site_labels_cuts else f" If it holds scores, cut them into classes with {_CUTS}."
    )
    label_at = position("label", options.site_labels_label, [*LABEL_NAMES, VALUE, "score"], for_scores)
    if options.site_labels_label is None:
        header.check_label(label_at, "site_labels_label", [site_at])
    return site_at, label_at


def _cut(values: list[str], options: ReadOptions, where: str) -> list[str]:
    """The class of each score. Without cuts, the values as they are, unless they are evidently scores."""
    written = {value for value in values if fold_label(value).strip("-") and not re.fullmatch(MISSING, value)}
    scores = {
        value: float(match[1].replace(",", "."))
        for value in written
        if (match := _SCORE.fullmatch(fold_label(value)))
    }
    others = sorted(written - scores.keys())
    if not options.site_labels_cuts:
        distinct = set(scores.values())
        are_scores = len(distinct) > MOST_NUMBERED_CLASSES or not all(map(float.is_integer, distinct))
        if are_scores and len(scores) > len(others) and not options.label_map:
            raise InputError(
                f"{where} holds scores from {min(distinct):g} to {max(distinct):g}, not classes. "
                f"Give each class its lowest score with {_CUTS}."
            )
        return values
    if others:
        raise InputError(
            f"{where} holds {some(others, 3)}, which {option('site_labels_cuts')} cannot cut. "
            "Make such cells blank, or choose a column of numbers."
        )
    lowest, classes = zip(
        *sorted((cut, cell_text(name)) for name, cut in options.site_labels_cuts.items()), strict=True
    )
    if scores and min(scores.values()) < lowest[0]:
        raise InputError(
            f"{where} has scores down to {min(scores.values()):g}, below every class. Lower the first cut of "
            f"{option('site_labels_cuts')}. To leave a range out, give it a class, and map that to null with "
            f"{option('label_map')}."
        )
    return [classes[bisect_right(lowest, scores[value]) - 1] if value in scores else "" for value in values]
