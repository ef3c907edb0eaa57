"""What counts as one site."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tldextract import TLDExtract

# Hosts of many outlets that the public suffix list lacks. abcnews.go.com is ABC News, not go.com.
SHARED_HOSTS = ("go.com", "medium.com", "substack.com", "tumblr.com", "wordpress.com")

_ARCHIVED = re.compile(r"^(?:(?:https?://)?(?:www\.)?web\.archive\.org/web/[^/]*/)+", re.IGNORECASE)
_HOST = re.compile(r"(?:[a-z]+:/+|//)?(?:[^/@\s]*@)?((?:[\w-]+\.)+[\w-]+)\.?(?::\d+)?(?:[/?#]|$)")


@cache
def _extractor() -> "TLDExtract":
    from tldextract import TLDExtract

    # The bundled suffix list: no request is made, and a site is the same on every day.
    return TLDExtract(
        cache_dir=None, suffix_list_urls=(), include_psl_private_domains=True, extra_suffixes=SHARED_HOSTS
    )


def domain_of(url: str) -> str | None:
    """The registered domain of a URL or host, or None if it is neither.

    >>> domain_of("https://web.archive.org/web/2020/http://money.cnn.com/story")
    'cnn.com'
    """
    match = _HOST.match(_ARCHIVED.sub("", url.strip()).lower())
    return _registered(match[1]) if match else None


@lru_cache(maxsize=1 << 16)
def _registered(host: str) -> str | None:
    parts = _extractor()(host.removeprefix("www."))
    return ".".join(filter(None, (parts.domain, parts.suffix))) if parts.suffix else None


def fold_name(name: str) -> str:
    """A name without its letter case, spaces and punctuation.

    >>> fold_name("Chicago Sun-Times")
    'chicagosuntimes'
    """
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] in "LMN")


def site_of(value: str) -> str | None:
    """The site of a URL, host or name, or None if it is blank."""
    return domain_of(value) or fold_name(value) or None
