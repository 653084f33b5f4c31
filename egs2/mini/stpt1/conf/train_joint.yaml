base: model.yaml
subtasks:
  t2t: {tokens: 200}
  ssl: {seconds: 6, min_seconds: 1, time_mask_span: 3, time_mask: 0.5}
  s2p: {seconds: 16, speeds: [0.9, 1.0, 1.1], time_mask_span: 3, time_mask: 0.2}
  s2t: {seconds: 32, speeds: [0.9, 1.0, 1.1], time_mask_span: 3, time_mask: 0.2}
optim: {lr: 3e-3, warmup: 150}
max_updates: 1200
valid_every: 300
