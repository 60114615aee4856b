"""One layer of a mixture of experts."""
