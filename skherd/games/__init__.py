"""Zero-sum matrix games and PageRank, each with a certificate of its error."""

from skherd.games._game import GameResult, solve_game
from skherd.games._pagerank import PageRankResult, pagerank

__all__ = ["GameResult", "PageRankResult", "pagerank", "solve_game"]
