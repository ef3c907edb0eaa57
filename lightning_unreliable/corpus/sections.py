"""A part of a site, such as quill.com/jokes or radio.quill.com, which can have a label or a name of its own."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

# Subdomains and paths that are still the whole site.
_WHOLE_SITE = re.compile(r"^(?:(?:www\d?|m|mobile|amp)\.)+|/(?:home|(?:index|default)\.\w+)?/*$")
_NAMING_QUERY = re.compile(r"(?<=[?&])(?:id|cat|category|author|tag|user)=[^&#]+")


class Section(NamedTuple):
    """A subdomain, a path and a query within a site. All are empty for the whole site."""

    subdomain: str
    path: str
    query: frozenset[str]

    @classmethod
    def of(cls, url: str, domain: str) -> Section:
        """Where `url` lies within `domain`, also if it is wrapped in another link."""
        before, found, rest = unquote(url[:2048]).lower().partition(domain)
        subdomain = re.split(r"[^\w.-]", before)[-1] if found else ""
        path = re.split("[?#]", rest)[0] if rest.startswith("/") else ""
        return cls(
            _WHOLE_SITE.sub("", subdomain), _WHOLE_SITE.sub("", path), frozenset(_NAMING_QUERY.findall(rest))
        )

    def link(self, domain: str) -> str:
        query = "&".join(sorted(self.query))
        return f"{self.subdomain}{domain}{self.path}{'?' * bool(query)}{query}"

    def holds(self, other: Section) -> bool:
        return (
            f".{other.subdomain}".endswith(f".{self.subdomain}")
            and f"{other.path}/".startswith(f"{self.path}/")
            and self.query <= other.query
        )


def narrowest(sections: Iterable[Section], url: str, domain: str) -> Section | None:
    """The smallest of a domain's sections that a link lies in."""
    own = Section.of(url, domain or url)
    holding = (section for section in sections if section.holds(own))
    return max(holding, key=lambda one: (len(one.query), len(one.path), len(one.subdomain)), default=None)
