"""Data directories, audio, stores, sampling and packing."""
