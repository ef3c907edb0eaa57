# A frozen encoder with a linear head. Stack it on a split: --config site_split.yaml --config frozen.yaml
# The first run embeds the corpus. Other seeds and strategies then take seconds.
model:
  class_path: lightning_unreliable.models.FrozenClassifier
  init_args:
    pair: true
    max_length: 256
    pooling: mean
    c: 0.01
trainer:
  max_epochs: 1
  gradient_clip_val: null
