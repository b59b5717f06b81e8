"""The only code that touches a GPU."""

from relower.device import Card as Card
from relower.driver.gpu import DriverError as DriverError
from relower.driver.gpu import Gpu as Gpu
from relower.driver.gpu import find_card as find_card
from relower.driver.runtime import OldRuntime as OldRuntime
