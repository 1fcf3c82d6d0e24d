"""Contributions from pull requests, kept as bounded snapshots for review. Importing never runs them."""

from town.catalog.protocols.github import GitHubSettings
from town.catalog.protocols.snapshot import Contribution, import_pr, protocols

__all__ = ["Contribution", "GitHubSettings", "import_pr", "protocols"]
