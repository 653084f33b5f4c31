"""The parts that models are built from: front ends, layers, encoders and decoders."""
