"""What stages leave on disk, and how later ones read it."""
