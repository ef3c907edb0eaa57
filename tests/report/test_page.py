from html.parser import HTMLParser

import pytest

from lightning_unreliable.audit import AuditOptions, audit_corpus
from lightning_unreliable.corpus.demo import generate

MARKUP = '"><script>alert(1)</script><img src=x> {{ 7*7 }} \x1b[2J\u202e'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """An audit of a corpus with markup in its name, labels, ids, titles and bodies."""
    frame = generate(articles=400, sites=16).to_pandas()
    frame.loc[:20, ["title", "body"]] = MARKUP
    frame["id"] = MARKUP + frame.id
    frame["label"] += MARKUP
    folder = tmp_path_factory.mktemp("page")
    frame.to_parquet(path := folder / "<img src=x>.parquet")
    audit = audit_corpus(path, folder / "out", AuditOptions(seeds=1))
    return audit, Page((folder / "out" / "report.html").read_text(encoding="utf-8"))


def test_text_from_a_corpus_stays_text(audited):
    audit, page = audited
    assert not page.tags & {"script", "img"}
    for shown in (page.text, str(audit)):
        assert "<script>alert(1)</script><img src=x> {{ 7*7 }}" in " ".join(shown.split())
        assert not set(shown) & set("\x1b\u202e")


def test_the_page_needs_no_other_file_and_its_links_lead_somewhere(audited):
    _, page = audited
    anchors = {f"#{value}" for name, value in page.attributes if name == "id"}
    assert {value for name, value in page.attributes if name in ("href", "src")} <= anchors | {"data:,"}
    assert "url(" not in page.text


def test_the_page_opens_with_the_verdict_and_holds_every_check_and_suggestion(audited):
    audit, page = audited
    assert page.text.index(audit.verdict) < page.text.index("Findings")
    assert len(audit.checklist) == 10
    for words in [f.title for f in audit.checks] + [suggestion.advice for suggestion in audit.checklist]:
        assert words in page.text
