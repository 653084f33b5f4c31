base: train_text.yaml
subtasks:
  t2t: null
  mixup: {seconds: 40, speeds: [0.9, 1.0, 1.1], time_mask_span: 2, time_mask: 0.15}
optim: {lr: 1e-3}
max_updates: 12000
