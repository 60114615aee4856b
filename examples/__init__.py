"""Programs, and the formats of quantised weights, to run or to copy."""
