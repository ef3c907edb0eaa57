# The study of results.md. Stack it on study.yaml.
models: [majority, probe, probe_pair, frozen, title]
recipes:
  title: {configs: [site_split.yaml], strategies: [random, site, random_label]}
keep_checkpoints: false
