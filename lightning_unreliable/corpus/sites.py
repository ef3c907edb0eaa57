"""What counts as one site."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from lightning_unreliable.corpus.cells import map_distinct

if TYPE_CHECKING:
    from tldextract import TLDExtract

# Hosts of many outlets that the public suffix list lacks. abcnews.go.com is ABC News, not go.com.
SHARED_HOSTS = (
    "go.com",
    "livejournal.com",
    "medium.com",
    "over-blog.com",
    "substack.com",
    "tumblr.com",
    "typepad.com",
    "weebly.com",
    "wordpress.com",
)
# Links through these say nothing of the outlet. NELA-GT has many.
_REDIRECTS = {"feedproxy.google.com", "feeds.feedburner.com"}
# What people write where there is no site. Pooling these would make one site of many.
_PLACEHOLDERS = {"", "na", "nan", "none", "null", "unknown"}

_ARCHIVED = re.compile(r"^(?:(?:https?://)?(?:www\.)?web\.archive\.org/web/[^/]*/)+")
_URL = re.compile(r"(?:[a-z]+:/+|//)?(?P<host>(?:[\w-]+\.)+[\w-]+)\.?(?::\d+)?(?P<path>/[^/?#]*|[?#]|$)")
_LOCAL_BLOGSPOT = re.compile(r"\.blogspot(?:\.com?)?\.[a-z]{2}$")
_LATIN_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")


def site_of(value: str) -> str | None:
    """The site of a URL, host or name, or None if it names none.

    >>> site_of("https://money.cnn.com/story"), site_of("Chicago Sun-Times"), site_of("n/a")
    ('cnn.com', 'chicagosuntimes', None)
    """
    if "://" in value:
        return domain_of(value)
    site = domain_of(value) or fold_name(value)
    return None if site in _PLACEHOLDERS else site


def domain_of(url: str) -> str | None:
    """The registered domain of a URL or host, or None if it is neither. Blogs on one host stay apart.

    >>> domain_of("https://web.archive.org/web/2020/http://money.cnn.com/story")
    'cnn.com'
    >>> domain_of("www.pebble.wordpress.com"), domain_of("https://medium.com/@pebble/story")
    ('pebble.wordpress.com', 'medium.com/@pebble')
    """
    match = _URL.match(_ARCHIVED.sub("", url.strip().lower()))
    if not match:
        return None
    domain = _registered(match["host"])
    return domain + match["path"] if domain == "medium.com" and len(match["path"]) > 1 else domain


def domains_of(urls: pa.Array) -> pa.Array:
    """`domain_of` each URL. Cut after their hosts, a million URLs are a few hundred distinct ones."""
    hosts = pc.binary_join(pc.list_slice(pc.split_pattern(urls, "/", max_splits=3), 0, 3), "/")
    path_counts = pc.match_substring_regex(hosts, r"(?i)archive\.org|medium\.com")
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
def _registered(host: str) -> str | None:
    if host in _REDIRECTS:
        return None
    parts = _extractor()(_LOCAL_BLOGSPOT.sub(".blogspot.com", host.removeprefix("www.")))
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
