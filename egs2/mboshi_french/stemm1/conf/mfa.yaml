# Fewer utterances and iterations than the default: there are only three speakers.
training:
  - monophone: {subset: 1000, num_iterations: 25, max_gaussians: 1000, boost_silence: 1.25}
  - triphone: {subset: 2000, num_iterations: 20, num_leaves: 1000, max_gaussians: 5000}
