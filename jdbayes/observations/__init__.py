"""The door: users' series become checked `Transitions`, or a clear error."""

from jdbayes.observations.reading import read, read_for_fitting, read_like
from jdbayes.observations.tables import in_order
from jdbayes.observations.transitions import Transitions

__all__ = ["Transitions", "in_order", "read", "read_for_fitting", "read_like"]
