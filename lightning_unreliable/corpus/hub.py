"""Datasets on the Hugging Face Hub. Only their tables are fetched, and none of their code runs."""

import re
from pathlib import Path
from typing import Any

from lightning_unreliable.corpus import archives, formats
from lightning_unreliable.corpus.context import pick
from lightning_unreliable.corpus.files import File
from lightning_unreliable.errors import InputError
from lightning_unreliable.terminal import some

PREFIX = "hf://datasets/"
_SUFFIXES = {*formats.READERS, *archives.SUFFIXES}


def is_hub_name(path: str) -> bool:
    """Whether `path` is OWNER/NAME, and nothing suggests a mistyped local path."""
    return path.startswith(PREFIX) or (
        re.fullmatch(r"\w[\w-]{0,95}/\w[\w.-]{0,95}", path) is not None
        and not Path(path).parent.exists()
        and Path(path).suffix.lower() not in _SUFFIXES
    )


def download(name: str, subset: str | None) -> list[File]:
    """The tables of one configuration, from the Hub's own cache if they are there."""
    import huggingface_hub
    from huggingface_hub.utils import filter_repo_objects

    repository = name.removeprefix(PREFIX)

    def fetch(patterns: list[str]) -> Path:
        try:
            return Path(
                huggingface_hub.snapshot_download(repository, repo_type="dataset", allow_patterns=patterns)
            )
        except Exception as error:  # the errors of the Hub's HTTP library have no common base with its own
            raise InputError(
                f"{name} is no local file or folder, and could not be fetched from the Hugging Face Hub: "
                f"{str(error).strip().splitlines()[0].rstrip('.')}. Check the name, the connection and `hf auth login`."
            ) from error

    card = fetch(["README.md"]) / "README.md"
    metadata = (huggingface_hub.metadata_load(card) if card.exists() else None) or {}
    patterns = _patterns(name, metadata.get("configs") or [], subset)
    folder = fetch(patterns)
    # The snapshot also holds what was fetched before for other configurations.
    present = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    wanted = sorted(filter_repo_objects(present, allow_patterns=patterns))
    return [File(str((folder / path).resolve()), f"{repository}/{path}") for path in wanted]


def _patterns(name: str, configs: list[dict[str, Any]], subset: str | None) -> list[str]:
    """The files of a configuration, as the dataset's card lists them."""
    by_name = {str(config.get("config_name")): config for config in configs} or {"default": {}}
    defaults = [key for key, config in by_name.items() if config.get("default") or key == "default"]
    if subset is None and not defaults and len(by_name) > 1:
        raise InputError(
            f"{name} has several configurations. Give --data.subset one of: {some(by_name, 20)}."
        )
    config = by_name[pick(subset or [*defaults, *by_name][0], list(by_name), name)]
    paths = [
        path
        for entry in _as_list(config.get("data_files") or [f"*{suffix}" for suffix in sorted(_SUFFIXES)])
        for path in _as_list(entry["path"] if isinstance(entry, dict) else entry)
    ]
    return [Path(config.get("data_dir", ""), path).as_posix() for path in paths]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
