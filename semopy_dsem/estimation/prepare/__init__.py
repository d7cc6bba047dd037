"""From a model and a series to what a likelihood reads: rows, scales, equations and starting values."""
