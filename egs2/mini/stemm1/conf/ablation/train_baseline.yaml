# The same model and updates, trained on speech alone.
base: train_stemm.yaml
subtasks:
  mixup: null
  s2t: {seconds: 20, speeds: [0.9, 1.0, 1.1], time_mask_span: 3, time_mask: 0.2, label_smoothing: 0.1}
