base: ../train_stemm.yaml
subtasks:
  mixup: {divergence: jsd}
