base: train_mt.yaml
subtasks:
  t2t: null
  mixup: {seconds: 40, speeds: [0.9, 1.0, 1.1], time_mask_span: 3, time_mask: 0.2}
optim: {lr: 1.5e-3, warmup: 100}
max_updates: 1000
valid_every: 250
