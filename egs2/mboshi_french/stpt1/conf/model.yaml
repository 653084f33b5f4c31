# STPT at a size that a laptop trains in half an hour. The other files build on this one.
model:
  method: stpt
  sharing: pse
  width: 128
  heads: 4
  ffn: 384
  shared_layers: 2
  decoder_layers: 2
  max_tokens: 128
  tie_embeddings: true
  attention_dropout: 0.0
  speech_encoder:
    frontend: {type: fbank, channels: 192, cmvn: global}
    layers: 3
    layer_type: {type: conformer, macaron: false}
    scale_features: false
    position_kernel: 8
    sinusoids: true
denominator: per_subtask
optim: {betas: [0.9, 0.98], weight_decay: 0.1, clip: 5, schedule: linear}
valid_every: 400
average: {count: 2}
