model:
  method: stemm
  speech_encoder: {layerdrop: 0.05, input_dropout: 0.1, frontend_grad_scale: 0.1}
wav2vec: facebook/wav2vec2-base
subtasks:
  mixup: {seconds: 1000, ratio: uncertainty, divergence: symmetric_kl} # 2,000,000 samples × 8
optim: {lr: 1e-4, warmup: 4000, betas: [0.9, 0.98], weight_decay: 1e-4}
max_epochs: 25
max_updates: 100000
patience: 10
