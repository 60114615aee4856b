"""Sweeps and random shapes, which show whether time follows the work."""
