# More accurate than robust.yaml on whole articles, at six times the cost; docs/debiasing.md has the measurements.
data:
  class_path: lightning_unreliable.datamodules.SiteSplitDataModule
  init_args:
    path: demo
model:
  class_path: lightning_unreliable.models.FrozenClassifier
  init_args:
    encoder: FacebookAI/roberta-large
    pair: true
    max_length: 512
    layer: -5
    pooling: [mean, cls, title]
    c: null
    site_balance: 0.5
    tfidf: true
trainer:
  max_epochs: 1
