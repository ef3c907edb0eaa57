"""Strategies that turn a corpus into row indices and a manifest."""
