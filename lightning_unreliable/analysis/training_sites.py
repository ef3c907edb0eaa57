"""Which sites of another corpus a model was trained on."""

from collections.abc import Iterable, Mapping


def in_training(
    sites: Iterable[str], domains: Mapping[str, str], training: Mapping[str, str | None]
) -> list[bool | None]:
    """Whether each site is a training site, by name or by domain. `training` has those sites' domains.

    One outlet can have two names, so a site is known to be new only if it and every training site have a domain.

    >>> in_training(["a", "b", "c", "d"], {"b": "x.com", "c": "y.com"}, {"a": "x.com"})
    [True, True, False, None]
    """
    known = {*training, *training.values()} - {None}
    complete = bool(training) and all(training.values())
    return [
        True if {site, domains.get(site)} & known else False if complete and site in domains else None
        for site in sites
    ]
