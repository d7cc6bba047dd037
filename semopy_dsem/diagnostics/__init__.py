"""From a fit to statistics and tests of how well the model suits the data."""
