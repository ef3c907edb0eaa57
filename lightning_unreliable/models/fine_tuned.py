"""The paper's two fine-tuned models."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.optim import AdamW, Optimizer
from transformers.optimization import get_linear_schedule_with_warmup

from lightning_unreliable.errors import InputError
from lightning_unreliable.models.classifier import Classifier


@dataclass(eq=False, repr=False)
class FineTunedClassifier(Classifier):
    """Trains the whole encoder with AdamW, at a learning rate that decays linearly to zero."""

    learning_rate: float = 5e-5
    """The highest learning rate."""
    warmup: float = 0.0
    """The share of the steps over which the learning rate rises from zero."""
    weight_decay: float = 0.0
    """AdamW's decay, of all weights but biases and layer norms."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.learning_rate > 0 and 0 <= self.warmup <= 1 and self.weight_decay >= 0):
            raise InputError(
                "--model.learning_rate must be above 0, --model.warmup from 0 to 1, and --model.weight_decay 0 "
                f"or more. They are {self.learning_rate}, {self.warmup} and {self.weight_decay}."
            )

    def configure_optimizers(self) -> Any:
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = AdamW(
            [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.weight_decay},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ],
            lr=self.learning_rate,
            # Under float16 the fused form unscales gradients itself, too late to clip them.
            fused=getattr(self.trainer.precision_plugin, "scaler", None) is None,
        )
        steps = self.trainer.estimated_stepping_batches
        if not 0 <= steps < float("inf"):
            raise InputError(
                "The learning rate decays to the last step. Set --trainer.max_epochs or max_steps."
            )
        schedule = get_linear_schedule_with_warmup(optimizer, round(self.warmup * steps), steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        """Clip here, since Lightning refuses to clip for a fused optimizer under bf16."""
        if not gradient_clip_val:
            return
        if gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(self.parameters(), gradient_clip_val)
        else:
            torch.nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val)


@dataclass(eq=False, repr=False)
class TitleClassifier(FineTunedClassifier):
    """Reads an article's title."""


@dataclass(eq=False, repr=False)
class PairClassifier(FineTunedClassifier):
    """Reads an article's title and then its body, with a token type each."""

    max_length: int = 512
    learning_rate: float = 2e-5
    warmup: float = 0.06
    weight_decay: float = 0.1

    pair = True
