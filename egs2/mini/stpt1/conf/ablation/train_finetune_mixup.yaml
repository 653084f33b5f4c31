base: train_finetune.yaml
subtasks:
  paired: null
  mixup: {seconds: 16, speeds: [0.9, 1.0, 1.1], time_mask_span: 3, time_mask: 0.2}
