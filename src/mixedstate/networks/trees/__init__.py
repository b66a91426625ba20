"""Compiled layers for forests of prefixes, on the CPU. torch's work on whole sequences, so they repeat prefixes."""
