"""The paper's two fine-tuned models."""

from dataclasses import dataclass
from typing import Any, get_args

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer
from transformers.optimization import get_linear_schedule_with_warmup

from lightning_unreliable.datamodules.batches import Batch
from lightning_unreliable.errors import InputError, option
from lightning_unreliable.models.alignment import Distance, alignment_loss, whole_step
from lightning_unreliable.models.classifier import Classifier
from lightning_unreliable.models.stepping import clip_gradient_norm


@dataclass(eq=False, repr=False)
class FineTunedClassifier(Classifier):
    """Trains the whole encoder with AdamW, at a learning rate that decays linearly to zero."""

    learning_rate: float = 5e-5
    """The highest learning rate."""
    warmup: float = 0.0
    """The share of the steps over which the learning rate rises from zero."""
    weight_decay: float = 0.0
    """AdamW's decay, of all weights but biases and layer norms."""
    align: Distance | None = None
    """Add a loss that draws the sites of each class together by this distance."""
    align_weight: float = 1.0
    """The weight of that loss."""
    packed: bool = True
    """Run BERT and RoBERTa models without padding, which is faster. false takes the forward pass of transformers,
    as hooks, adapters and gradient checkpointing do by themselves."""

    def __post_init__(self) -> None:
        if not (self.learning_rate > 0 and 0 <= self.warmup <= 1 and self.weight_decay >= 0):
            raise InputError(
                f"{option('learning_rate', 'model')} must be above 0, warmup from 0 to 1, and weight_decay 0 "
                f"or more. They are {self.learning_rate}, {self.warmup} and {self.weight_decay}."
            )
        if self.align not in (None, *get_args(Distance)) or not self.align_weight > 0:
            raise InputError(
                f"{option('align', 'model')} must be mmd, coral or null, and align_weight above 0. "
                f"They are {self.align} and {self.align_weight}."
            )
        super().__post_init__()
        self.network.packed = self.packed

    def prepare_data(self) -> None:
        if self.trainer.state.fn == "fit" and self.trainer.max_epochs == self.trainer.max_steps == -1:
            raise InputError(
                f"The learning rate decays to the last step. Set {option('max_epochs', 'trainer')} or max_steps."
            )

    def configure_optimizers(self) -> Any:
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = AdamW(
            [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.weight_decay},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ],
            lr=self.learning_rate,
            # Under float16 the fused form unscales gradients itself, too late to clip them. False, unlike None,
            # would also turn off the next fastest form.
            fused=getattr(self.trainer.precision_plugin, "scaler", None) is None or None,
        )
        steps = int(self.trainer.estimated_stepping_batches)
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
            clip_gradient_norm(optimizer, gradient_clip_val)

    def _penalty(self, batch: Batch, embedding: Tensor) -> Tensor | float:
        if not self.align:
            return 0.0
        step = embedding, batch.label, batch.site
        distance = alignment_loss(*(whole_step(*step) if self.trainer.world_size > 1 else step), self.align)
        self.log("train/alignment", distance, batch_size=len(embedding))
        return self.align_weight * distance


@dataclass(eq=False, repr=False)
class TitleClassifier(FineTunedClassifier):
    """Reads an article's title.

    >>> import pytorch_lightning as pl
    >>> from lightning_unreliable.datamodules import SiteSplitDataModule
    >>> model, data = TitleClassifier("FacebookAI/roberta-base"), SiteSplitDataModule("demo")
    >>> quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    >>> pl.Trainer(devices=1, max_steps=2, **quiet).fit(model, data.train_dataloader())
    >>> model.classes
    ['reliable', 'unreliable']
    """


@dataclass(eq=False, repr=False)
class PairClassifier(FineTunedClassifier):
    """Reads an article's title and then its body, with a token type each.

    Like the other models, it also reads the batches of a stock DataLoader over dictionaries:

    >>> model = PairClassifier("FacebookAI/roberta-base", classes=["true", "fake", "satire"]).eval()
    >>> model.predict_step({"title": ["Council approves budget"], "body": ["The vote was close."]}, 0)["logits"].shape
    torch.Size([1, 3])
    """

    max_length: int = 512
    learning_rate: float = 2e-5
    warmup: float = 0.06
    weight_decay: float = 0.1

    pair = True
