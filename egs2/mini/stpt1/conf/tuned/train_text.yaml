# The ablation's low-resource setting, with both of the later methods that gain there.
base: ../ablation/train_text.yaml
subtasks:
  t2t: {rdrop: 1}
