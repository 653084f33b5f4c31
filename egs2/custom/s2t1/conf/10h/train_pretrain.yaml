# Small enough for a laptop.
model:
  method: s2t
  width: 128
  ffn: 384
  encoder_layers: 4
  decoder_layers: 2
  attention_dropout: 0.0
  activation_dropout: 0.0
  frontend: {channels: 256, layers: 3}
subtasks:
  s2t:
    seconds: 40
    speeds: [0.9, 1.0, 1.1]
    specaugment: {frequency_masks: 2, frequency_width: 15, time_masks: 2, time_width: 20, time_share: 0.1}
    label_smoothing: 0.1
optim: {lr: 2e-3, warmup: 200, betas: [0.9, 0.98], weight_decay: 0.2, clip: 5, schedule: linear}
max_updates: 20000
valid_every: 500
average: {count: 5, of: best}
