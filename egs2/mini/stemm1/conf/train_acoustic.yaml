# Stands in for wav2vec 2.0: STPT's speech encoder, trained on its two acoustic subtasks.
base: model.yaml
model: {method: stpt, sharing: pse}
subtasks:
  s2p: {seconds: 32, speeds: [0.9, 1.0, 1.1], time_mask_span: 3, time_mask: 0.2}
  ssl: {seconds: 6, min_seconds: 1, time_mask_span: 3, time_mask: 0.5}
optim: {lr: 4e-3, warmup: 100}
max_updates: 700
valid_every: 350
