base: ../train_joint.yaml
subtasks:
  s2t: null
