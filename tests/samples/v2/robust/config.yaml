# lightning_unreliable 0.2.0
seed_everything: 0
data:
  class_path: lightning_unreliable.datamodules.SiteSplitDataModule
  init_args:
    path: /tmp/v2/news.parquet
    columns:
      title: null
      body: null
      site: null
      date: null
      label: null
      id: null
      part: null
    label_map: null
    site_labels: null
    site_labels_site: null
    site_labels_label: null
    site_labels_cuts: null
    site_aliases: null
    outlets: null
    date_order: null
    subset: null
    encoding: null
    batch_size: 32
    eval_batch_size: null
    num_workers: 0
    tokenizer: null
    collate_fn: null
    balance: null
    shares: null
    folds: null
    fold: null
    seen_size: null
    val_from: null
    test_from: null
    cut_date: null
    gap_days: null
    val_share: null
    copy_threshold: null
    min_class_articles: null
    split_seed: null
model:
  class_path: lightning_unreliable.models.FrozenClassifier
  init_args:
    encoder: encoder
    max_length: 32
    pair: true
    pooling:
    - mean
    - cls
    - title
    layer: -2
    c: null
    whole_corpus: true
    tfidf: true
    site_balance: 0.5
    giveaway_ngrams: 0
    remove_house_style: false
    revision: null
    classes: null
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 1
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: 10
  enable_checkpointing: null
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: runs
  enable_autolog_hparams: false
  model_registry: null
  limit_predict_batches: null
  limit_test_batches: null
  limit_train_batches: null
  limit_val_batches: null
embeddings:
  per_site: 2
distances:
  metrics:
  - l2
  - cosine
  - mmd
  - coral
  - emd
  sample_size: 10
  draws: 10
  min_articles: null
  group_size: 10
  mmd_floor: 0.001
  seed: 0
  enabled: true
  every_n_epochs: 1
  per_site: 50
  max_sites: 100
best:
  monitor: val/accuracy
  mode: max
last:
  every_minutes: 15.0
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
  name: null
  config: null
  upload_text: false
