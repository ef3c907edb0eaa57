"""What counts as one site."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.cells import map_distinct
from lightning_unreliable.corpus.hosts import HIDING_HOSTS, SHARED_HOSTS, WRAPPERS
from lightning_unreliable.corpus.labels import MISSING
from lightning_unreliable.corpus.sections import Section, narrowest
from lightning_unreliable.errors import InputError, option

if TYPE_CHECKING:
    from tldextract import TLDExtract

# What people write where there is no site. Pooling these would make one site of many.
_PLACEHOLDERS = {"", "na", "nan", "none", "null", "unknown", "notavailable", "nourl", "nosource"}
_PLACEHOLDERS |= {"internetarchive", "waybackmachine"}
_MOST_WRAPPERS = 10

_URL = re.compile(r"(?:[a-z]+:/+|//)?(?P<host>(?:[\w-]+\.)+[\w-]+)\.?(?::\d+)?(?P<rest>[/?#].*|$)", re.DOTALL)
_WRAPPER = re.compile("|".join(rf"(?:[\w-]+\.)*(?:{host})/(?:{path})" for host, path in WRAPPERS.items()))
_INNER_HOST = re.compile(r"(?<=[/=:?])(?:[\w-]+\.)+[\w-]+")
_PATH_MATTERS = "(?i)" + "|".join([*WRAPPERS, r"medium\.com", r"open\.substack\.com"])
_LOCAL_BLOGSPOT = re.compile(r"\.blogspot(?:\.com?)?\.[a-z]{2}$")
_SUBSTACK_SHARE = re.compile(r"/pub/([\w-]+)")
_LATIN_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")


@lru_cache(maxsize=1 << 16)
def site_of(value: str) -> str | None:
    """The site of a URL, host or name, or None if it names none, or only an archive or shortener.

    >>> site_of("https://money.cnn.com/story"), site_of("Chicago Sun-Times"), site_of("n/a")
    ('cnn.com', 'chicagosuntimes', None)
    """
    if "://" in value or _parse(value):
        return domain_of(value)
    site = fold_name(re.sub(r"^(\d+)\.0$", r"\1", value))  # pandas writes numbers so once one is missing
    return None if site in _PLACEHOLDERS else site


def domain_of(url: str) -> str | None:
    """The registered domain of a URL or host, or None if it is neither. Blogs on one host stay apart.

    A link that wraps another gives the inner domain, and one that hides it gives None.

    >>> domain_of("https://web.archive.org/web/2020/http://money.cnn.com/story")
    'cnn.com'
    >>> domain_of("www.pebble.wordpress.com"), domain_of("https://medium.com/@pebble/story")
    ('pebble.wordpress.com', 'medium.com/@pebble')
    """
    for _ in range(_MOST_WRAPPERS):
        if not (parsed := _parse(url)):
            return None
        host, domain, rest = parsed
        if host.endswith(".translate.goog"):  # www-my--site-com.translate.goog is www.my-site.com
            url = re.sub("--?", lambda dash: "." if dash[0] == "-" else "-", host.split(".")[0]) + rest
        elif _WRAPPER.match(f"{host}/{rest.removeprefix('/')}"):
            rest = unquote(rest)
            url = next(
                (rest[inner.start() :] for inner in _INNER_HOST.finditer(rest) if _parse(inner[0])), ""
            )
            url = url.partition("&")[0]
        elif host == "open.substack.com" and (shared := _SUBSTACK_SHARE.match(rest)):
            return f"{shared[1]}.substack.com"
        elif host in HIDING_HOSTS or domain in HIDING_HOSTS:
            return None
        else:
            author = re.match("/[^/?#]+", rest) if domain == "medium.com" else None
            return domain + author[0] if author else domain
    return None


def domains_of(urls: pa.Array) -> pa.Array:
    """`domain_of` each URL. Cut after their hosts, a million URLs are a few hundred distinct ones."""
    hosts = pc.binary_join(pc.list_slice(pc.split_pattern(urls, "/", max_splits=3), 0, 3), "/")
    path_counts = pc.match_substring_regex(hosts, _PATH_MATTERS)
    return map_distinct(pc.if_else(path_counts, urls, hosts), domain_of)


@lru_cache(maxsize=1 << 12)
def fold_name(name: str) -> str:
    """A name without its letter case, spaces and punctuation, or the accents of its Latin letters.

    >>> fold_name("El País")
    'elpais'
    """
    letters = _LATIN_ACCENTS.sub(
        "", unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", name).casefold())
    )
    return unicodedata.normalize("NFC", "".join(c for c in letters if unicodedata.category(c)[0] in "LMN"))


@lru_cache(maxsize=1 << 16)
def stem_of(domain: str) -> str | None:
    """What names the outlet in a result of `domain_of`. An IP address has no stem.

    >>> stem_of("bbc.co.uk"), stem_of("pebble.wordpress.com"), stem_of("medium.com/@pebble")
    ('bbc', 'pebble', 'pebble')
    """
    host, _, author = domain.partition("/")
    parts = _extractor()(host)
    return author.removeprefix("@") or (None if parts.ipv4 else parts.domain or host.partition(".")[0])


def _parse(url: str) -> tuple[str, str, str] | None:
    """The host, its registered domain, and all that follows the host."""
    match = _URL.match(unicodedata.normalize("NFC", url.strip().lower()))
    if not match:
        return None
    host = ".".join(map(_in_unicode, match["host"].removeprefix("www.").split(".")))
    domain = _registered(host)
    return (host, domain, match["rest"]) if domain else None


def _in_unicode(label: str) -> str:
    """Punycode is another spelling of the same domain."""
    if not label.startswith("xn--") or len(label) > 63:
        return label
    try:
        decoded = label[4:].encode().decode("punycode").lower()
    except UnicodeError:
        return label
    return decoded if re.fullmatch(r"[\w-]+", decoded) and not decoded.isascii() else label


@lru_cache(maxsize=1 << 16)
def _registered(host: str) -> str | None:
    parts = _extractor()(_LOCAL_BLOGSPOT.sub(".blogspot.com", host))
    return ".".join(filter(None, (parts.domain, parts.suffix))) if parts.suffix or parts.ipv4 else None


@cache
def _extractor() -> "TLDExtract":
    from tldextract import TLDExtract

    # The bundled suffix list: no request is made, and a site is the same on every day.
    return TLDExtract(
        cache_dir=None,
        suffix_list_urls=(),
        include_psl_private_domains=True,
        extra_suffixes=(*SHARED_HOSTS, "example", "invalid", "test"),  # the last three: RFC 2606
    )


def section_aliases(aliases: Mapping[str, str] | None) -> dict[str, dict[Section, str]]:
    """For each domain, the aliases that name only a section of it."""
    found: dict[str, dict[Section, str]] = {}
    for alias in aliases or {}:
        if (domain := domain_of(str(alias))) and any(section := Section.of(str(alias), domain)):
            found.setdefault(domain, {})[section] = alias
    return found


def site_namer(aliases: Mapping[str, str] | None) -> Callable[[str], str | None]:
    """A function from a cell to its site, which follows `aliases` to the end of their chain.

    >>> site_namer({"nyt": "NY Times", "NY Times": "nytimes.com"})("NYT")
    'nytimes.com'
    >>> list(map(site_namer({"blogs.quill.com": "Ink"}), ["blogs.quill.com/a", "quill.com/b"]))
    ['ink', 'quill.com']
    """
    aliases, sections = aliases or {}, section_aliases(aliases)
    partial = {alias for own in sections.values() for alias in own.values()}
    step = {
        site_of(str(alias)): site_of(str(site)) for alias, site in aliases.items() if alias not in partial
    }
    step = {alias: site for alias, site in step.items() if alias and alias != site}
    ends = dict(step)
    for _ in step:
        ends = {alias: step.get(site, site) for alias, site in ends.items()}
    if circle := [alias for alias, site in ends.items() if site in step]:
        raise InputError(
            f"{option('site_aliases')} leads from {circle[0]} in a circle. Map each alias to one name."
        )

    def name(cell: str) -> str | None:
        site = None if re.fullmatch(MISSING, cell) else site_of(cell)
        if site and site in sections and (section := narrowest(sections[site], cell, site)):
            site = site_of(str(aliases[sections[site][section]]))
        return ends.get(site, site)

    return name
