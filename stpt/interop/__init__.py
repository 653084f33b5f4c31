"""Weights and manifests of other toolkits."""
