base: model.yaml
model:
  speech_encoder: {frontend_grad_scale: 0}
subtasks:
  paired:
    seconds: 24
    speeds: [0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15]
    time_mask_span: 2
    time_mask: 0.15
    channel_mask: 0
    specaugment: {frequency_masks: 2, frequency_width: 20, time_masks: 0, time_width: 0}
  t2t: {tokens: 200, weight: 0.5, label_smoothing: 0.1}
optim: {lr: 7e-4, warmup: 50}
max_updates: 400
valid_every: 100
average: {count: 3}
