# The study of results.md.
models: [majority, probe, probe_pair, tfidf_title, frozen, title]
recipes:
  frozen: {configs: [frozen.yaml], strategies: [random, site, random_label]}
  title: {configs: [site_split.yaml], strategies: [random, site, random_label]}
strategies: [random, site, site_fold, random_label]
seeds: 5
focus: site
keep_checkpoints: false
