"""A grid of runs in a folder, over models, strategies and seeds, and their comparison."""

from typing import TYPE_CHECKING

from lightning_unreliable._lazy import lazy_names

if TYPE_CHECKING:
    from lightning_unreliable.study.options import CorpusOptions as CorpusOptions
    from lightning_unreliable.study.options import DataOptions as DataOptions
    from lightning_unreliable.study.options import FitOptions as FitOptions
    from lightning_unreliable.study.options import Recipe as Recipe
    from lightning_unreliable.study.options import StudyOptions as StudyOptions
    from lightning_unreliable.study.results import Results as Results
    from lightning_unreliable.study.run import run_study as run_study
    from lightning_unreliable.study.runner import RunOptions as RunOptions

# Imported on first use, so that crossval does not wait for the plotting library.
__getattr__ = lazy_names(
    __name__,
    dict.fromkeys(["CorpusOptions", "DataOptions", "FitOptions", "Recipe", "StudyOptions"], "options")
    | {"Results": "results", "run_study": "run", "RunOptions": "runner"},
)
