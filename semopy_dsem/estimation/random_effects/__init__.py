"""The marginal likelihood of panels whose slopes and variances differ between units."""

from .fitting import marginal_likelihood_at, maximise_marginal_likelihood

__all__ = ["marginal_likelihood_at", "maximise_marginal_likelihood"]
