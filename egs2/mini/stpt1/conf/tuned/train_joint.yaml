base: ../ablation/train_joint.yaml
subtasks:
  t2t: {rdrop: 1}
  s2t: {rdrop: 1, ctc: 0.3}
