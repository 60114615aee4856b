"""Whole models under `torch.compile`, with Tenon's backend and with Inductor."""
