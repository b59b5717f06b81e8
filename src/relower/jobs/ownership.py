"""Give a new file the owner and the permissions of an old one, as far as this user may."""

import errno
import os
import shutil
import stat
import sys
from pathlib import Path

# Not root, an owner that a container does not know, or a disk without owners.
_MAY_NOT = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)


def take_owner(path: Path, of: Path) -> None:
    """Only root can give a file away. Others can still choose among their own groups."""
    if sys.platform == "win32":
        return
    wanted, now = of.lstat(), path.lstat()
    for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        if (owner, group) not in ((-1, now.st_gid), (now.st_uid, -1)):
            try:
                os.chown(path, owner, group, follow_symlinks=False)
            except OSError as error:
                if error.errno not in _MAY_NOT:
                    raise


def take_mode(path: Path, of: Path) -> None:
    """A program never comes to run with the rights of another owner than the one that it had."""
    wanted, now = of.stat(), path.stat()
    lost = stat.S_ISUID * (wanted.st_uid != now.st_uid) | stat.S_ISGID * (wanted.st_gid != now.st_gid)
    path.chmod(stat.S_IMODE(wanted.st_mode) & ~lost)


def take_place(path: Path, of: Path) -> None:
    """All that the file that it replaces has but its dates: access lists and security labels too."""
    take_owner(path, of)  # first, since it clears the set-user-id bit
    if of.exists():
        shutil.copystat(of, path)
        take_mode(path, of)
        os.utime(path)


def make_folders(folder: Path) -> None:
    """They belong to the owner of the folder that they are made in, who can then remove them."""
    for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        each.mkdir(exist_ok=True)
        take_owner(each, each.parent.resolve())
