"""What models are trained on. An objective owns its examples, its batches and its loss."""
