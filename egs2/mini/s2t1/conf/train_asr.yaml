# The S2T Transformer at a size that two CPU cores train in minutes.
model:
  method: s2t
  width: 96
  heads: 4
  ffn: 192
  encoder_layers: 3
  decoder_layers: 2
  max_tokens: 128
  dropout: 0.0
  frontend: {channels: 128}
subtasks:
  s2t:
    seconds: 64
    label_smoothing: 0.1
    specaugment: {frequency_masks: 1, frequency_width: 15, time_masks: 1, time_width: 10}
optim: {lr: 3e-3, warmup: 150, betas: [0.9, 0.98], weight_decay: 0.05, clip: 5, schedule: linear}
max_updates: 1300
valid_every: 260
average: {count: 1}
