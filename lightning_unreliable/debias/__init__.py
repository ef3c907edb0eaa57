"""Ways to make a model depend less on who published an article."""

from lightning_unreliable.debias.cleaner import Cleaner
from lightning_unreliable.debias.house_style import HouseStyle, find_house_styles
from lightning_unreliable.debias.options import DebiasOptions
from lightning_unreliable.debias.removal import StyleRemover, clean_texts, without_house_style
from lightning_unreliable.debias.weights import ngram_weights, site_weights, training_weights

__all__ = [
    "Cleaner",
    "DebiasOptions",
    "HouseStyle",
    "StyleRemover",
    "clean_texts",
    "find_house_styles",
    "ngram_weights",
    "site_weights",
    "training_weights",
    "without_house_style",
]
