# STPT at a size for 40 minutes of speech and two CPU cores. The other files build on this one.
model:
  method: stpt
  sharing: fse
  width: 96
  heads: 4
  ffn: 256
  shared_layers: 2
  decoder_layers: 2
  max_tokens: 128
  dropout: 0.1
  attention_dropout: 0.0
  speech_encoder:
    frontend: {type: fbank, channels: 128}
    layers: 2
    scale_features: false
    position_kernel: 32
    position_groups: 16
    sinusoids: true
denominator: per_subtask
optim: {betas: [0.9, 0.98], weight_decay: 0.1, clip: 5, schedule: linear}
average: {count: 1}
