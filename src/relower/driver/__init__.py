"""The only code that touches a GPU."""

from relower.driver.gpu import Card, DriverError, Gpu, find_card
from relower.driver.runtime import OldRuntime

__all__ = ["Card", "DriverError", "Gpu", "OldRuntime", "find_card"]
