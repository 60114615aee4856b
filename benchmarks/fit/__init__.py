"""Collects timings on a GPU, and fits the time model's prices to them."""
