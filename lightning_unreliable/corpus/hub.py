"""Datasets on the Hugging Face Hub. Only their tables are fetched, and none of their code runs."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from lightning_unreliable.corpus import archives, cards, formats
from lightning_unreliable.corpus.files import File
from lightning_unreliable.errors import InputError
from lightning_unreliable.storage import cache_folder, cached_table

PREFIX = "hf://datasets/"
_SUFFIXES = {*formats.READERS, *archives.SUFFIXES}


def is_hub_name(path: str) -> bool:
    """Whether `path` is OWNER/NAME, and nothing suggests a mistyped local path."""
    return path.startswith(PREFIX) or (
        re.fullmatch(r"\w[\w-]{0,95}/\w[\w.-]{0,95}", path) is not None
        and not Path(path).parent.exists()
        and Path(path).suffix.lower() not in _SUFFIXES
    )


def limit_hub_timeout() -> None:
    """HF_HUB_ETAG_TIMEOUT may be set to years, to mean no limit. The Hub's HTTP client overflows from 25 days."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)


def download(name: str, subset: str | None) -> list[File]:
    """The tables of one configuration, from the Hub's own cache if they are there."""
    import huggingface_hub

    limit_hub_timeout()
    repository = name.removeprefix(PREFIX)

    def fetch(paths: Iterable[str]) -> Path:
        patterns = list(map(glob.escape, paths))
        try:
            return Path(
                huggingface_hub.snapshot_download(repository, repo_type="dataset", allow_patterns=patterns)
            )
        except Exception as error:  # the errors of the Hub's HTTP library have no common base with its own
            raise InputError(
                f"{name} is no local file or folder, and could not be fetched from the Hugging Face Hub: "
                f"{str(error).strip().splitlines()[0].rstrip('.')}. Check the name, the connection and `hf auth login`."
            ) from error

    folder = fetch([cards.CARD])
    # Kept, so that a read without the network takes the same files, and misses none in silence.
    listing = cache_folder("hub") / f"{repository.replace('/', '--')}-{folder.name}.arrow"

    def list_files(draft: Path) -> None:
        try:
            paths = huggingface_hub.HfApi().list_repo_files(
                repository, repo_type="dataset", revision=folder.name
            )
        except Exception as error:
            raise InputError(
                f"The files of {name} could not be listed on the Hugging Face Hub. Connect once, or give the "
                f"folder of its download: {folder}."
            ) from error
        table = pa.table({"path": pa.array(paths, pa.string())})
        with pa.ipc.new_stream(str(draft), table.schema) as writer:
            writer.write_table(table)

    present = cached_table(listing, list_files)["path"].to_pylist()
    tables = [path for path in present if File(path, path).suffix in _SUFFIXES]
    parts = cards.resolve(name, cards.configs_in(folder / cards.CARD), subset, tables)
    wanted = sorted(parts)
    folder = fetch([cards.CARD, *wanted])
    return [File(str((folder / path).resolve()), f"{repository}/{path}", part=parts[path]) for path in wanted]
