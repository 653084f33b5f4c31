"""Marks what is compiled."""

from torch import nn


class Compilable(nn.Module):
    """A module that is compiled as one graph: no Python branch on, or read of, a tensor's value."""
