# Speakers spell the same names and streets, which shuffled words hide from the decoder.
model: {method: lm, width: 64, heads: 4, ffn: 128, decoder_layers: 2, max_tokens: 128, dropout: 0.2}
subtasks:
  lm: {tokens: 400, corpora: labelled}
optim: {lr: 3e-3, warmup: 50, schedule: linear, weight_decay: 0.1}
max_updates: 600
valid_every: 50
average: {count: 3, of: best}
