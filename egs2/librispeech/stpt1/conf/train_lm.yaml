# The authors did not release their language model's settings; these are ours.
model: {method: lm, width: 1024, heads: 16, ffn: 4096, decoder_layers: 16}
subtasks:
  lm: {tokens: 131072}
optim: {lr: 5e-4, warmup: 4000, betas: [0.9, 0.98], weight_decay: 0.01, clip: 1}
max_updates: 100000
valid_every: 2000
