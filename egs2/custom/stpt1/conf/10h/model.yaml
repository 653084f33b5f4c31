# Small enough for a laptop.
model:
  method: stpt
  sharing: pse
  width: 128
  heads: 4
  ffn: 384
  shared_layers: 2
  decoder_layers: 2
  attention_dropout: 0.0
  speech_encoder:
    frontend: {type: fbank, channels: 256}
    layers: 3
    scale_features: false
    position_kernel: 32
    sinusoids: true
denominator: per_subtask
optim: {betas: [0.9, 0.98], weight_decay: 0.1, clip: 5, schedule: linear}
valid_every: 500
average: {count: 5, of: best}
