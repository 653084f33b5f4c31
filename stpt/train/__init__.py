"""The ESPnet task, the trainer and what they store."""
