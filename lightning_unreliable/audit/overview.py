"""The make-up of a corpus by class, site and time, for the report's charts."""

from typing import Any

import numpy as np

from lightning_unreliable.audit.evidence import Evidence

LARGEST_SITES = 5
MOST_PERIODS = 48


def overview(evidence: Evidence) -> dict[str, Any]:
    corpus, frame = evidence.corpus, evidence.frame
    dates = frame.date.dropna().dt.date
    return {
        "name": corpus.name,
        "fingerprint": corpus.fingerprint,
        "synthetic": corpus.synthetic,
        "articles": len(corpus),
        "sites": frame.site.nunique(),
        "first_date": str(dates.min()) if len(dates) else None,
        "last_date": str(dates.max()) if len(dates) else None,
        "without_site": int(frame.site.isna().sum()),
        "without_date": len(frame) - len(dates),
        "left_out": corpus.left_out,
        "classes": {
            label: {
                "articles": len(sites),
                "sites": sites.nunique(),
                "largest_sites": sites.value_counts()[:LARGEST_SITES].to_dict(),
            }
            for label, sites in frame.groupby("label").site
        },
        "timeline": _timeline(evidence) if len(dates) and not corpus.ambiguous_date else None,
    }


def _timeline(evidence: Evidence) -> dict[str, Any]:
    """Each class's articles in equal periods. The first and last 1% are left off: a stray date is common."""
    dated = evidence.frame.dropna(subset="date")
    days = dated.date.to_numpy("datetime64[D]").astype(int)
    first, last = np.quantile(days, [0.01, 0.99], method="nearest")
    step = int((last - first) // MOST_PERIODS + 1)
    edges = np.arange(first, last + step + 1, step)
    counts = {
        label: np.histogram(days[dated.label == label], edges - 0.5)[0].tolist()
        for label in evidence.corpus.classes
    }
    return {
        "starts": edges[:-1].astype("datetime64[D]").astype(str).tolist(),
        "days": step,
        "articles": counts,
    }
