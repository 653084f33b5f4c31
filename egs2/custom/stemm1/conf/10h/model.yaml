# Small enough for a laptop, with an acoustic encoder of its own in place of wav2vec 2.0.
model:
  width: 128
  heads: 4
  ffn: 384
  activation: gelu
  decoder_layers: 2
  attention_dropout: 0.0
  activation_dropout: 0.0
  speech_encoder:
    frontend: {type: fbank, channels: 256}
    layers: 3
    scale_features: false
    position_kernel: 32
denominator: per_subtask
optim: {lr: 2e-3, warmup: 200, betas: [0.9, 0.98], weight_decay: 0.1, clip: 5, schedule: linear}
valid_every: 500
average: {count: 5, of: best}
