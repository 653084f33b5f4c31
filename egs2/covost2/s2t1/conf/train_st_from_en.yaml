base: train_st.yaml
subtasks:
  s2t: {seconds: 4000}
