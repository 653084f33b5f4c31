base: model.yaml
subtasks:
  t2t: {tokens: 250, noise: replace, noise_ratio: 0.1}
  ssl: {seconds: 2, min_seconds: 0.5, time_mask_span: 3, time_mask: 0.5}
  s2p: &speech
    seconds: 14
    speeds: [0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15]
    time_mask_span: 2
    time_mask: 0.15
    specaugment: {frequency_masks: 2, frequency_width: 20, time_masks: 0, time_width: 0}
  s2t: {<<: *speech, seconds: 20, label_smoothing: 0.1}
optim: {lr: 3e-3, warmup: 200}
max_updates: 4400
valid_every: 200
average: {count: 4}
