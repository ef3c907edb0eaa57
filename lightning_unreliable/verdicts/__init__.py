"""What `predict` is willing to say about an article or a site, and why it otherwise says nothing."""

from lightning_unreliable.verdicts.calibration import Calibration, calibrate
from lightning_unreliable.verdicts.judging import judge
from lightning_unreliable.verdicts.screening import Texts

__all__ = ["Calibration", "Texts", "calibrate", "judge"]
