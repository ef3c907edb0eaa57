"""Labels that are given by site, in a table of their own."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from lightning_unreliable.corpus import formats
from lightning_unreliable.corpus.cells import as_text
from lightning_unreliable.corpus.columns import LAST_LABEL_NAMES, NAMES, Header
from lightning_unreliable.corpus.context import Reading
from lightning_unreliable.corpus.files import File
from lightning_unreliable.corpus.labels import NO_LABEL, Labeller, Outcome
from lightning_unreliable.corpus.layouts import nela
from lightning_unreliable.corpus.sites import fold_name
from lightning_unreliable.terminal import some

SITE_NAMES = [*NAMES["site"], *NAMES["url"], "name"]
LABEL_NAMES = ["aggregated_label", *NAMES["label"], "nela_gt_label", "factual_reporting", *LAST_LABEL_NAMES]

UNLISTED = Outcome(None, "no label for the site")
CONFLICTING = Outcome(None, "two labels for the site")
LISTED_SITES = 8


class SiteLabels:
    """A site is looked up by itself, by its folded spelling, and last by its most common domain."""

    def __init__(self) -> None:
        self.outcomes: dict[str, set[Outcome]] = defaultdict(set)
        self.spellings: dict[str, set[Outcome]] = defaultdict(set)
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
        wanted = formats.Wanted.of([*SITE_NAMES, *LABEL_NAMES], given)
        for table in formats.read_file(file, wanted, reading):
            header = Header(file.name, table.column_names)
            if for_nela and options.site_labels_label is None:
                nela.check_labels(header, LABEL_NAMES)
            site_at, label_at = (
                _position(header, role, name, usual)
                for role, name, usual in zip(("site", "label"), given, (SITE_NAMES, LABEL_NAMES), strict=True)
            )
            reading.note(
                f"labels by site from {file.basename}: site={header.names[site_at]}, label={header.names[label_at]}"
            )
            corpus, codes = nela.label_codes(header.names[label_at], for_nela)
            for name, value in zip(
                *(as_text(table[at]).to_pylist() for at in (site_at, label_at)), strict=True
            ):
                outcome = labeller(value, codes, corpus)
                if (site := site_of(name)) and outcome.reason != NO_LABEL:
                    self.outcomes[site].add(outcome)
                    self.spellings[fold_name(site)].add(outcome)
                    self.has_domains |= "." in site

    def __call__(self, site: str, domains: Mapping[str, str]) -> Outcome:
        found = self._listed(site, domains)
        return UNLISTED if not found else CONFLICTING if len(found) > 1 else next(iter(found))

    def _listed(self, site: str, domains: Mapping[str, str]) -> set[Outcome] | None:
        # The name newscomau may stand for the host news.com.au, but one host never stands for another.
        spelled = self.outcomes.get(fold_name(site)) if "." in site else self.spellings.get(site)
        return self.outcomes.get(site) or spelled or self.outcomes.get(domains.get(site, ""))

    def notes(self, sites: Iterable[str], domains: Mapping[str, str]) -> list[str]:
        """Name those of `sites` that got no label, in the order given."""
        outcomes = {site: self(site, domains) for site in sites}
        lines = []
        if unlisted := [site for site, outcome in outcomes.items() if outcome == UNLISTED]:
            shown = [*map(self._with_suggestion, unlisted[:LISTED_SITES]), *unlisted[LISTED_SITES:]]
            lines.append(
                f"sites without a label: {some(shown, LISTED_SITES)}. --data.site_aliases joins another spelling"
            )
        if conflicting := [site for site, outcome in outcomes.items() if outcome == CONFLICTING]:
            lines.append(f"sites with two labels: {some(conflicting, 20)}")
        return lines

    def _with_suggestion(self, site: str) -> str:
        stems = {listed.partition(".")[0]: listed for listed in sorted(self.outcomes)}
        near = difflib.get_close_matches(site.partition(".")[0], stems, n=1, cutoff=0.85)
        return f"{site} (near {stems[near[0]]})" if near else site


def _position(header: Header, role: str, given: str | int | None, usual: list[str]) -> int:
    flag = f"--data.site_labels_{role}"
    if given is not None:
        return header.require(given, flag)
    if not (found := header.first(usual, flag)):
        raise header.lacks(f"for the {role}", f"Name it with {flag}.")
    return found[0]
