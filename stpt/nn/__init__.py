"""Networks over packed sequences."""
