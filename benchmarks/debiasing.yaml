# The recipes behind docs/debiasing.md. benchmarks/debiasing.py runs them.
strategies: [site]
keep_checkpoints: false
fit:
  options:
    distances.enabled: false
    embeddings.per_site: 0
    trainer.enable_progress_bar: false
    trainer.precision: bf16-mixed
recipes:
  probe+sites: {probe: logistic, options: {input: pair, site_balance: 0.5}}
  probe+ngrams: {probe: logistic, options: {input: pair, giveaway_ngrams: 10}}
  probe+style: {probe: logistic, options: {input: pair, remove_house_style: true}}
  frozen+sites: {configs: [frozen.yaml], options: {model.site_balance: 0.5}}
  frozen+ngrams: {configs: [frozen.yaml], options: {model.giveaway_ngrams: 10}}
  frozen+style: {configs: [frozen.yaml], options: {model.remove_house_style: true}}
  frozen+pooling: {configs: [frozen.yaml], options: {model.layer: -2, model.pooling: [mean, cls, title]}}
  frozen+penalty: {configs: [frozen.yaml], options: {model.c: null}}
  robust: {configs: [robust.yaml]}
  small: {configs: [site_split.yaml], options: &small {model.encoder: sentence-transformers/all-MiniLM-L6-v2}}
  small+sites: {configs: [site_split.yaml], options: {<<: *small, model.site_balance: 0.5}}
  small+mmd: {configs: [site_split.yaml], options: {<<: *small, model.align: mmd}}
  small+coral: {configs: [site_split.yaml], options: {<<: *small, model.align: coral}}
