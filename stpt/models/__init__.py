"""The methods. A model maps packs to summed losses and knows nothing of how it is trained."""
