"""Each method wires components into a model, and says which training stages it has."""
