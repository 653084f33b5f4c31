model:
  method: stpt
  sharing: pse
  width: 384
  heads: 6
  ffn: 1536
  speech_encoder: {frontend: {type: fbank}, scale_features: false, position_kernel: 64}
optim: {betas: [0.9, 0.98], weight_decay: 0.01, clip: 10}
valid_every: 1000
