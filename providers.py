"""The provider protocol's import path for the default provider."""

from .core.agents.default import DefaultProvider
from .core.agents.default import DefaultProvider as PraisonAIProvider

__all__ = ["DefaultProvider", "PraisonAIProvider"]
