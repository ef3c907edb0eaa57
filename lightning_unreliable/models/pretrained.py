"""What can be known of a pretrained model without loading its weights."""

from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import RevisionResolutionError

from lightning_unreliable.corpus.hub import limit_hub_timeout
from lightning_unreliable.errors import InputError, option


def resolve_revision(name: str, revision: str | None = None) -> str | None:
    """The commit that a branch or tag of a Hub model points to, or None for a local folder.

    Offline, it is the commit that was last downloaded.
    """
    if Path(name).is_dir():
        if revision is not None:
            raise InputError(
                f"{name} is a local folder, which has no revisions. Leave out {option('revision', 'model')}."
            )
        return None
    limit_hub_timeout()
    try:
        return huggingface_hub.resolve_revision(name, revision=revision).resolved
    except (OSError, ValueError, RevisionResolutionError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"The encoder {name} could not be loaded ({cause}). Give {option('encoder', 'model')} the name of a "
            "text encoder on the Hugging Face Hub, or a folder that save_pretrained wrote."
            + (f" Check that it has the {option('revision', 'model')} {revision}." if revision else "")
        ) from error


def longest_input(config: Any) -> int | None:
    """How many tokens a `transformers` model has positions for."""
    positions = getattr(config, "max_position_embeddings", None)
    if positions is None or positions < 0:
        return None
    # RoBERTa's family reserves the positions up to its padding index.
    reserves = "roberta" in config.model_type or config.model_type in {"camembert", "mpnet", "longformer"}
    return positions - (config.pad_token_id + 1 if reserves else 0)
