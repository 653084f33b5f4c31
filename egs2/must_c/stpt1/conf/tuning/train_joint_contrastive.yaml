base: ../train_joint.yaml
subtasks:
  ssl: {loss: contrastive}
