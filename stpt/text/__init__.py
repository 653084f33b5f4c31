"""Normalisation, phonemes, subwords and noise."""
