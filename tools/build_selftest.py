"""Build the self-test's kernels into the archive that ships in the package: python -m tools.build_selftest"""

import zipfile
from pathlib import Path

from relower import selftest
from relower.selftest.cases import MODULES
from relower.selftest.images import ARCHIVE, PTX
from tools.toolchain import assemble, cubin, old_ptx

FOLDER = Path(selftest.__file__).parent


def build() -> dict[str, bytes]:
    """The PTX is CUDA 11.8's, which every driver for the targets can build."""
    members = {}
    for module in MODULES:
        source = f"#define MODULE_{module}\n" + (FOLDER / "kernels.cu").read_text()
        members[f"{module}/{PTX}"] = old_ptx(source, 80)
        for sm in (80, 86):
            members[f"{module}/sm_{sm}-abi7.cubin"] = cubin(source, sm, toolkit="11.8")
            members[f"{module}/sm_{sm}-abi8.cubin"] = assemble(old_ptx(source, sm), sm)
    return members


if __name__ == "__main__":
    members = build()  # first, so that a source that does not compile leaves the archive whole
    with zipfile.ZipFile(FOLDER / ARCHIVE, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)
