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
  frozen+ngrams: {configs: [frozen.yaml], options: {model.giveaway_ngrams: 10}}
  # From frozen.yaml to robust.yaml, a step at a time.
  frozen+sites: {configs: [frozen.yaml], options: &sites {model.site_balance: 0.5}}
  frozen+penalty: {configs: [frozen.yaml], options: &penalty {<<: *sites, model.c: null}}
  frozen+style: {configs: [frozen.yaml], options: {<<: *penalty, model.remove_house_style: true}}
  robust: {configs: [robust.yaml]}
  robust+length: {configs: [robust.yaml], options: {model.max_length: 512}}
  small: {configs: [site_split.yaml], options: &small {model.encoder: sentence-transformers/all-MiniLM-L6-v2}}
  small+sites: {configs: [site_split.yaml], options: {<<: *small, model.site_balance: 0.5}}
  small+mmd: {configs: [site_split.yaml], options: {<<: *small, model.align: mmd}}
  small+coral: {configs: [site_split.yaml], options: {<<: *small, model.align: coral}}
