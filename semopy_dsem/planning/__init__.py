"""Power and sample size of a planned study."""

from .calculation import plot_power, power, sample_size

__all__ = ["plot_power", "power", "sample_size"]
