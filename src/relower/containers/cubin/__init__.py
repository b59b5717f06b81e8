"""Read cubins, and write their twins for another architecture."""

from relower.containers.cubin.forms import compat_record as compat_record
from relower.containers.cubin.forms import written_by as written_by
from relower.containers.cubin.fresh import NewKernel as NewKernel
from relower.containers.cubin.fresh import write_kernels as write_kernels
from relower.containers.cubin.layout import Symbol as Symbol
from relower.containers.cubin.model import Body as Body
from relower.containers.cubin.model import Cubin as Cubin
from relower.containers.cubin.model import Data as Data
from relower.containers.cubin.model import DataRelocation as DataRelocation
from relower.containers.cubin.model import Function as Function
from relower.containers.cubin.model import Trap as Trap
from relower.containers.cubin.model import Use as Use
from relower.containers.cubin.portable import require_portable as require_portable
from relower.containers.cubin.reader import architecture as architecture
from relower.containers.cubin.reader import read_cubin as read_cubin
from relower.containers.cubin.relocations import CodeRelocation as CodeRelocation
from relower.containers.cubin.relocations import CodeRelocations as CodeRelocations
from relower.containers.cubin.relocations import Patch as Patch
from relower.containers.cubin.stamp import is_specific as is_specific
from relower.containers.cubin.stamp import restamped as restamped
from relower.containers.cubin.writer import write_cubin as write_cubin
from relower.containers.cubin.writer import write_portable as write_portable
