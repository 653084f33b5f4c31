base: model.yaml
model:
  speech_encoder: {frontend_grad_scale: 0}
subtasks:
  paired: {seconds: 32, speeds: [0.9, 1.0, 1.1], time_mask_span: 3, time_mask: 0.2, channel_mask: 0}
  t2t: {tokens: 200, weight: 0.5, label_smoothing: 0.1}
optim: {lr: 1e-3, warmup: 30}
max_updates: 300
valid_every: 150
