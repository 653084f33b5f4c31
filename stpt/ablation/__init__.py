"""Ablations: variants of a recipe, each trained from several seeds and compared."""
