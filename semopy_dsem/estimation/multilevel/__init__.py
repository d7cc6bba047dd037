"""Fits with unit means, levels, groups or waves."""
