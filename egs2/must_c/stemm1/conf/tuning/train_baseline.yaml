base: ../train_stemm.yaml
subtasks:
  mixup: null
  s2t: {seconds: 1000, min_seconds: 0.0625, max_seconds: 30, label_smoothing: 0.1}
