model:
  method: direct
  listener: {type: bigru, layers: 1, frontend: {channels: 64}}
  width: 48
  heads: 2
  ffn: 96
  decoder_layers: 1
  dropout: 0.0
  attention_dropout: 0.0
subtasks:
  counted_s2t: {seconds: 10, count_weight: 0.2, ctc: 0.3}
optim: {lr: 6e-3, warmup: 30, schedule: linear, clip: 5}
max_updates: 300
valid_every: 300
