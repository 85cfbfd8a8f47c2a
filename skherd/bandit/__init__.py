"""Learning which action is best from the rewards of those that were tried."""

from skherd.bandit._bandit import Bandit, Ticket

__all__ = ["Bandit", "Ticket"]
