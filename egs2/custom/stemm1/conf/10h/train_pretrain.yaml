base: model.yaml
model: {method: stpt, sharing: pse}
subtasks:
  s2p: {seconds: 40, speeds: [0.9, 1.0, 1.1], time_mask_span: 2, time_mask: 0.15}
  ssl: {seconds: 20, min_seconds: 0.3, max_seconds: 15, time_mask_span: 3, time_mask: 0.5}
max_updates: 8000
