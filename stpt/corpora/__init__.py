"""Corpora in their own layouts, turned into data directories."""
