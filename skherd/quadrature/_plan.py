"""The settings of one herding run, checked against each other."""

from dataclasses import dataclass

from skherd._validation import check_count, check_flag, check_number
from skherd.frank_wolfe import BPCG, FrankWolfe, FullyCorrective
from skherd.frank_wolfe._base import Solver
from skherd.frank_wolfe._solvers import check_solver


@dataclass(frozen=True)
class Plan:
    """How to choose nodes. See `herd` for the meanings."""

    n_nodes: int
    solver: Solver
    n_passes: int | None  # None: decided by the size of the problem
    equal_weights: bool
    tol: float
    max_iter: int | None
    label: str

    @property
    def is_corrective(self) -> bool:
        return isinstance(self.solver, FullyCorrective)

    def iteration_limit(self, n_candidates: int) -> int:
        if self.equal_weights:
            return self.n_nodes
        size = min(self.n_nodes, n_candidates)
        limit = max(10_000, size**3) if isinstance(self.solver, BPCG) else 20 * size
        return self.max_iter or limit


def make_plan(
    n_nodes: int,
    solver: str | Solver,
    refine: int | str,
    equal_weights: bool,
    tol: float,
    max_iter: int | None,
) -> Plan:
    """Check the settings, and resolve those that are "auto"."""
    n_nodes = check_count("n_nodes", n_nodes)
    tol = check_number("tol", tol, low=0)
    max_iter = None if max_iter is None else check_count("max_iter", max_iter)
    is_auto = isinstance(solver, str) and solver == "auto"
    label = solver if isinstance(solver, str) else repr(solver)
    checked = check_solver(solver, auto=FullyCorrective)
    if isinstance(refine, str) and refine == "auto":
        n_passes = None if is_auto else 0
    else:
        n_passes = check_count("refine, unless it is 'auto',", refine, minimum=0)
    if check_flag("equal_weights", equal_weights):
        given = {"solver": not is_auto, "tol": tol > 0, "max_iter": bool(max_iter)}
        if clashing := [name for name in given if given[name]]:
            raise ValueError(
                "equal_weights=True takes exactly n_nodes steps of its own solver, so "
                f"{clashing[0]} must keep its default."
            )
        checked, label = FrankWolfe(step="harmonic"), "equal weights"
    if refine != "auto":
        label += f", refine={refine}"
    return Plan(n_nodes, checked, n_passes, equal_weights, tol, max_iter, label)
