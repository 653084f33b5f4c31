"""The papers' analyses of a trained model. Each gives numbers and a figure."""
