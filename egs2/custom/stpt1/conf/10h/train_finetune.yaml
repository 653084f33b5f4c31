base: model.yaml
subtasks:
  paired: {seconds: 40, speeds: [0.9, 1.0, 1.1], time_mask_span: 2, time_mask: 0.15, channel_mask: 0}
  t2t: {tokens: 400, weight: 0.5, label_smoothing: 0.1}
optim: {lr: 5e-4, warmup: 100}
max_updates: 3000
