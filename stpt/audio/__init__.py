"""Reading audio, finding speech in it, and computing filterbanks."""
