# The paper's full grid, which needs a GPU. It has 30 fine-tuned runs, and gives every strategy five seeds.
# For its Figure 1, add the later corpus: --transfer '{later: {path: PATH}}'
data:
  path: demo
models: [majority, probe, title, pair]
strategies: [random, site, random_label]
seeds: 5
part: val
fit:
  options:
    distances.min_articles: 100
