base: model.yaml
subtasks:
  t2t: {tokens: 400, noise: replace, noise_ratio: 0.1}
  ssl: {seconds: 10, min_seconds: 0.3, max_seconds: 15, time_mask_span: 3, time_mask: 0.5}
  s2p: &speech {seconds: 20, speeds: [0.9, 1.0, 1.1], time_mask_span: 2, time_mask: 0.15}
  s2t: {<<: *speech, seconds: 40, label_smoothing: 0.1}
optim: {lr: 2e-3, warmup: 200}
max_updates: 15000
