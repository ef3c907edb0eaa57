# The recipe for a laptop; docs/debiasing.md has the measurements.
data:
  class_path: lightning_unreliable.datamodules.SiteSplitDataModule
  init_args:
    path: demo
model:
  class_path: lightning_unreliable.models.FrozenClassifier
  init_args:
    pair: true
    max_length: 256
    layer: -2
    pooling: [mean, cls, title]
    c: null
    site_balance: 0.5
    tfidf: true
trainer:
  max_epochs: 1
