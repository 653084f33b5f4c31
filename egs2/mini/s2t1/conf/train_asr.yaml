# The S2T Transformer at a size that two CPU cores train in minutes.
model:
  method: s2t
  width: 96
  heads: 4
  ffn: 192
  encoder_layers: 3
  decoder_layers: 2
  max_tokens: 128
  dropout: 0.1
  attention_dropout: 0.0
  activation_dropout: 0.0
  frontend: {channels: 192, layers: 3}
subtasks:
  s2t:
    seconds: 48
    speeds: [0.9, 1.0, 1.1]
    label_smoothing: 0.1
    specaugment: {frequency_masks: 1, frequency_width: 15, time_masks: 1, time_width: 10}
optim: {lr: 2e-3, warmup: 150, betas: [0.9, 0.98], weight_decay: 0.2, clip: 5, schedule: linear}
max_updates: 1800
valid_every: 300
average: {count: 1}
