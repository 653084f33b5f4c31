base: model.yaml
subtasks:
  t2t: {tokens: 200, label_smoothing: 0.1, noise: replace, noise_ratio: 0.1, weight: 0.5}
  ssl: {seconds: 3, min_seconds: 1, trim_silence: 1, time_mask_span: 3, time_mask: 0.5, weight: 0.3}
  s2p: &speech {seconds: 12, speeds: [0.9, 1.0, 1.1], trim_silence: 0.9, time_mask_span: 1, time_mask: 0.05}
  s2t: {<<: *speech, seconds: 36, label_smoothing: 0.1, transcript_ctc: {weight: 1}}
optim: {lr: 2e-3, muon_lr: 4e-3, warmup: 150}
max_updates: 2000
