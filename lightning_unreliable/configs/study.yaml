# A study for a laptop: the probes and a frozen encoder, which embeds each article once, under every strategy.
# Another encoder: --model.encoder NAME. A corpus without dates: --strategies '[random, site, random_label]'.
data:
  path: demo
models: [majority, probe, probe_pair, frozen]
strategies: [random, site, time, site_time, random_label]
seeds: 5
