base: train_asr.yaml
model: {dropout: 0.1}
subtasks:
  s2t: {seconds: 3200}
init_parts: [encoder]
frozen_until: {encoder: 1000}
optim: {lr: 2e-3}
max_updates: 30000
