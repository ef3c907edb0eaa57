# The paper's recipe for title and body. Stack it on a split: --config site_split.yaml --config pair.yaml
data:
  init_args:
    batch_size: 8
model:
  class_path: lightning_unreliable.models.PairClassifier
  init_args:
    max_length: 512
    learning_rate: 2.0e-5
    warmup: 0.06
    weight_decay: 0.1
trainer:
  max_epochs: 10
  gradient_clip_val: null
