base: model.yaml
model:
  speech_encoder: {frontend_grad_scale: 0}
subtasks:
  paired: {seconds: 600, time_mask_span: 5}
  t2t: {tokens: 8192, weight: 0.5, label_smoothing: 0.1, noise: replace}
optim: {lr: 3e-4, warmup: 4000}
max_epochs: 25
