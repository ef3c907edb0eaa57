# The study of results.md.
models: [majority, probe, probe_pair, tfidf_title, tfidf, frozen]
strategies: [random, site, site_fold, random_label]
seeds: 5
keep_checkpoints: false
