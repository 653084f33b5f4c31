"""Beam search and inference."""
