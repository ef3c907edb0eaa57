# One fold of a cross-validation over sites; the crossval command runs them all and pools the predictions.
# The model and trainer are the paper's recipe for titles.
data:
  class_path: lightning_unreliable.datamodules.SiteFoldDataModule
  init_args:
    path: demo
    batch_size: 32
model:
  class_path: lightning_unreliable.models.TitleClassifier
  init_args:
    max_length: 128
    learning_rate: 5.0e-5
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
