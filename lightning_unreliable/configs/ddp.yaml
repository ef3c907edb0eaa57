# A process for every visible GPU, or two on a CPU; change that with --trainer.devices.
# Stack it on a split: --config site_split.yaml --config ddp.yaml
# The processes share each batch, so the recipe stays the same.
trainer:
  strategy: ddp
  devices: auto
