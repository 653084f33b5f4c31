model: {method: stemm, tie_embeddings: true, attention_dropout: 0.0}
subtasks:
  t2t: {tokens: 32768, corpora: text_only, label_smoothing: 0.1} # 4,096 × 8
optim: {lr: 7e-4, warmup: 4000, betas: [0.9, 0.98]}
max_updates: 250000
