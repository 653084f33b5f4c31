# Sizes that two CPU cores train in minutes. The other files here build on this one.
model:
  width: 96
  heads: 4
  ffn: 192
  activation: gelu
  decoder_layers: 2
  max_tokens: 128
  dropout: 0.0
  attention_dropout: 0.0
  activation_dropout: 0.0
  speech_encoder:
    frontend: {type: fbank, channels: 128}
    layers: 2
    scale_features: false
    position_kernel: 16
    position_groups: 8
denominator: per_subtask
optim: {betas: [0.9, 0.98], weight_decay: 0.01, clip: 5, schedule: linear}
average: {count: 1}
