from .prepare.sources import covarying_sources

__all__ = ["covarying_sources"]
