base: ../train_joint.yaml
subtasks:
  s2p: {loss: ctc}
