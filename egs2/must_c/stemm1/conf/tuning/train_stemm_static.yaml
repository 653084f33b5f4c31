base: ../train_stemm.yaml
subtasks:
  mixup: {ratio: 0.4}
