# 24 of the authors' batches (800,000 samples or 10,000 phonemes), half of them paired.
model:
  method: stpt
  attention_dropout: 0.0
  activation_dropout: 0.1
  shared_layerdrop: 0.1
  speech_encoder: {frontend_grad_scale: 0}
subtasks:
  paired: {seconds: 600}
  t2t: {tokens: 120000, corpora: text_only, weight: 0.5, label_smoothing: 0.1, noise: replace}
optim: {lr: 3e-4, warmup: 20000, clip: 10}
max_updates: 100000
