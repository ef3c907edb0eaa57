import re
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from lightning_unreliable import read_corpus
from lightning_unreliable.cli import main
from lightning_unreliable.corpus.demo import generate
from lightning_unreliable.report.tables import Table, Value
from lightning_unreliable.splits import read_manifest

HOSTILE = "<script>x|y_&%$"


@pytest.fixture(scope="module")
def finished(study, articles, tmp_path_factory):
    """A whole study with transfer, whose corpora have since been deleted."""
    folder = tmp_path_factory.mktemp("report")
    (data := folder / "data").mkdir()
    pq.write_table(articles, path := data / f"{HOSTILE}.parquet")
    other = pa.concat_tables(
        [articles, generate(seed=2, articles=200, sites=6).select(articles.column_names)]
    )
    labels = pc.if_else(pc.equal(other["site"], other["site"][-1]), "satire", other["label"])
    pq.write_table(other.drop_columns(["id", "label"]).append_column("label", labels), data / "other.parquet")
    grid = [
        "--models",
        "[majority, probe]",
        "--strategies",
        "[random, site, random_label]",
        "--report",
        "true",
    ]
    runs = study(
        folder / "out", "--data.path", path, *grid, "--transfer", f"{{other: {{path: {data}/other.parquet}}}}"
    )
    other = read_corpus(data / "other.parquet").table.to_pandas()
    shutil.rmtree(data)
    return folder / "out", runs, other


def rows(out, name):
    lines = (out / "tables" / f"{name}.md").read_text().splitlines()[4:]
    return [line.strip("| ").split(" | ") for line in lines]


def mean_and_sd(runs, model, strategy, metric):
    own = 100 * runs.query("model == @model and strategy == @strategy")[metric]
    return f"{own.mean():.1f} ({own.std():.1f}) ["


@pytest.mark.parametrize("part", ["val", "test"])
@pytest.mark.parametrize(("level", "metric"), [("article", "accuracy"), ("site", "site_accuracy")])
def test_table_6_has_the_mean_and_spread_of_the_runs(finished, part, level, metric):
    out, runs, _ = finished
    _, *cells = rows(out, f"accuracy-{part}-{level}")[1]
    for strategy, cell in zip(["random", "site", "random_label"], cells, strict=True):
        assert cell.startswith(mean_and_sd(runs, "probe", strategy, f"{part}/{metric}"))


def test_table_7_sets_gold_against_permuted_labels(finished):
    out, runs, _ = finished
    _, gold, permuted, _ = rows(out, "permuted-labels")[1]
    assert gold.startswith(mean_and_sd(runs, "probe", "random", "test/accuracy"))
    assert permuted.startswith(mean_and_sd(runs, "probe", "random_label", "test/accuracy"))


def test_the_sites_that_no_seed_evaluated_are_listed(finished):
    out, runs, _ = finished
    tested = {
        site
        for run in runs.query("strategy == 'site'")["folder"]
        for site in read_manifest(out / run)["parts"]["test"]["sites"]
    }
    listed = {site for site, _ in rows(out, "sites-not-evaluated")}
    assert not listed & tested
    assert len(listed | tested) == 16


def test_transfer_leaves_out_training_sites_and_other_classes(finished):
    out, runs, other = finished
    run = runs.query("model == 'probe' and strategy == 'site'").iloc[0]
    trained = read_manifest(out / run["folder"])["parts"]["train"]["sites"]
    matched = other[other["label"] != "satire"]
    assert run["transfer/other/articles"] == len(matched)
    assert run["transfer/other/unseen/articles"] == (~matched["site"].isin(trained)).sum()
    assert run["transfer/other/unseen/accuracy"] < run["transfer/other/accuracy"]
    assert {
        site for site, mark in rows(out, "transfer-other-sites") if mark.startswith("in ")
    } >= trained.keys()
    assert "(satire) are left out" in (out / "report.html").read_text()


def test_captions_can_stand_in_another_paper_and_models_are_named_in_words(finished):
    tables = {path.stem: path.read_text() for path in finished[0].glob("tables/*.tex")}
    assert not [name for name, text in tables.items() if re.search(r"paper|Table \d|Figure \d| less ", text)]
    assert "TF-IDF on titles & " in tables["accuracy-test-article"]
    assert "of 2 seeds" in tables["accuracy-test-article"]


def test_the_first_figure_has_the_sizes_of_the_parts_and_intervals(finished):
    out, runs, _ = finished
    figure = re.search("<figure.*?</figure>", (out / "report.html").read_text(), re.DOTALL)[0]
    tested = runs.query("model == 'probe' and strategy == 'site'")["test/articles"].mean()
    assert f"unseen sites: {round(tested)} articles of 4 sites" in figure
    assert figure.count('class="interval"') == 2


def test_each_figure_comes_as_pdf_and_png(finished):
    names = [
        "months-probe",
        "transfer-other-months-probe",
        "words-probe-wrong",
        "site-size-probe",
        "site-size-samples",
    ]
    for name in names:
        assert (finished[0] / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (finished[0] / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_page_needs_no_other_file_and_keeps_text_as_text(finished):
    page = (finished[0] / "report.html").read_text()
    assert {link[0] for link in re.findall(r'(?:src|href)="(data:|#|[^"]*)', page)} == {"d", "#"}
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_the_report_is_rebuilt_from_a_copy_of_the_folder_alone(finished, tmp_path):
    out = shutil.copytree(
        finished[0], tmp_path / "copy", ignore=shutil.ignore_patterns("report.html", "results.*")
    )
    main(["study", "--analyse", str(out)])
    assert (out / "report.html").read_text() == (finished[0] / "report.html").read_text()
    pd.testing.assert_frame_equal(pd.read_parquet(out / "results.parquet"), finished[1])


def test_other_options_remove_the_old_report_and_none_of_the_users_files(finished, study, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "copy")
    (out / "figures" / "mine.png").write_text("mine")
    study(out, "--seeds", "1")
    assert [path.name for path in [*out.glob("*.html"), *out.glob("tables/*"), *out.glob("figures/*")]] == [
        "mine.png"
    ]


def test_a_study_in_which_every_cell_failed_has_a_report_that_says_why(study, articles, tmp_path):
    pq.write_table(articles.drop_columns("site"), path := tmp_path / "news.parquet")
    study(tmp_path / "out", "--data.path", path, "--report", "true", status=1)
    page = (tmp_path / "out/report.html").read_text()
    assert "2 runs failed" in page
    assert "--data.columns.site" in page


def test_a_corpus_without_sites_and_dates_is_reported_on_a_random_split(study, articles, tmp_path):
    pq.write_table(articles.drop_columns(["site", "date"]), path := tmp_path / "news.parquet")
    study(
        tmp_path / "out", "--data.path", path, "--strategies", "[random]", "--seeds", "1", "--report", "true"
    )
    assert "No month has" in (tmp_path / "out/report.html").read_text()
    assert not list((tmp_path / "out/tables").glob("*site*"))


def test_a_split_of_few_articles_is_flagged_wherever_its_scores_stand(study, articles, tmp_path, capsys):
    frame = articles.to_pandas()
    frame.loc[frame.index % 5 > 0, "date"] = None
    frame.to_parquet(path := tmp_path / "news.parquet")
    options = ["--data.min_class_articles", "1", "--strategies", "[time]", "--report", "true"]
    study(out := tmp_path / "out", "--data.path", path, *options)
    assert "The time split keeps only" in capsys.readouterr().out
    assert "The time split keeps only" in (out / "report.html").read_text()
    assert "its scores say little" in (out / "tables/accuracy-test-article.tex").read_text()


def test_votes_on_a_random_split_are_not_said_to_be_of_new_sites(study, tmp_path):
    study(tmp_path, "--strategies", "[random]", "--data.shares", "[0.4, 0.1, 0.5]", "--report", "true")
    assert "can have been in training" in (tmp_path / "tables/articles-needed.md").read_text()


def test_analysing_a_val_part_that_the_folds_lack_is_refused(study, tmp_path, capsys):
    study(tmp_path, "--strategies", "[site_fold]", "--seeds", "1", "--data.folds", "2")
    with pytest.raises(SystemExit, match="2"):
        main(["study", "--analyse", str(tmp_path), "--part", "val"])
    assert "no val part" in capsys.readouterr().err


def test_a_large_table_wraps_its_words_and_goes_on_in_another_float():
    latex = Table("t", "Long.", "", ["model", "n"], [["word " * 60, Value("1")]] * 50).latex()
    assert r"{p{0.94\textwidth}r}" in latex
    assert (latex.count(r"\begin{table*}"), latex.count(r"\label"), latex.count("& 1 ")) == (2, 1, 50)


def test_text_stays_text_in_latex_and_markdown():
    table = Table("t", "50% & more", "", ["a_b", "n"], [["[\\input{x}|\n$~#^", Value("-1.0", "[-2.0, 0.0]")]])
    assert (
        r"{[}\textbackslash{}input\{x\}\textbar{} \$\textasciitilde{}\#\textasciicircum{} & " in table.latex()
    )
    assert r"\caption{50\% \& more}" in table.latex()
    assert r"| \[\\input{x}\| \$\~\#^ | -1.0 [-2.0, 0.0] |" in table.markdown()


def test_a_table_too_wide_for_the_terminal_puts_intervals_beneath():
    cells = [Value("50.0 (1.0)", "[40.0, 60.0]")] * 5
    lines = Table("t", "Title.", "", ["model", *"abcde"], [["probe", *cells]]).text().splitlines()
    assert [line.split()[0] for line in lines] == ["Title.", "model", "probe", "[40.0,"]
