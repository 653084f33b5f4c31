base: model.yaml
subtasks:
  t2t: {tokens: 200, noise: bart, noise_ratio: 0.05}
  ssl: {seconds: 3, min_seconds: 0.5, time_mask_span: 3, time_mask: 0.5}
  s2p: &speech
    seconds: 12
    speeds: [0.9, 0.95, 1.0, 1.05, 1.1]
    time_mask_span: 2
    time_mask: 0.1
    specaugment: {frequency_masks: 2, frequency_width: 15, time_masks: 0, time_width: 0}
  s2t: {<<: *speech, seconds: 24, label_smoothing: 0.1}
optim: {lr: 3e-3, warmup: 200}
max_updates: 2500
valid_every: 250
average: {count: 3}
