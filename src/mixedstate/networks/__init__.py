"""Architectures, training and outside models. Only this package imports torch."""
