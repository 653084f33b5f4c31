# STPT's text stage, at a size that one CPU core trains in half an hour.
model:
  method: stpt
  width: 128
  heads: 4
  ffn: 256
  shared_layers: 3
  decoder_layers: 2
  max_tokens: 256
  positions: sinusoidal
  tie_embeddings: true
  dropout: 0.05
  attention_dropout: 0.0
  speech_encoder: {frontend: {type: fbank, channels: 2}, layers: 0, position_kernel: 2}
subtasks:
  t2t: {tokens: 2500, label_smoothing: 0.1}
optim: {lr: 4e-3, warmup: 400, schedule: linear, betas: [0.9, 0.98], weight_decay: 0.05, clip: 5}
max_epochs: 14
average: {count: 2}
