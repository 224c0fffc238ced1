"""Two ways to run a database out of space."""

import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

_ROOMY = "4g"


class Tmpfs:
    description = "a tmpfs that is shrunk until it is full"

    def __init__(self, folder):
        self.folder = folder

    def mount(self):
        """False where that is not permitted."""
        return _succeeds("mount", "-t", "tmpfs", "-o", f"size={_ROOMY},mode=755", "tmpfs", self.folder)

    def release(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)

    @contextmanager
    def full(self, writers):
        margin = 2**16
        while not self._resize(shutil.disk_usage(self.folder).used + margin):
            margin *= 2  # It grew in the meantime.
            assert margin < 2**32, "The tmpfs cannot be resized"
        try:
            yield
        finally:
            assert self._resize(_ROOMY)

    def _resize(self, size):
        return _succeeds("mount", "-o", f"remount,size={size}", self.folder)


class FileSizeLimit:
    description = "RLIMIT_FSIZE set to zero in the processes that write"

    def __init__(self, folder):
        self.folder = folder

    def release(self):
        pass

    @contextmanager
    def full(self, writers):
        _limit(writers, 0)
        try:
            yield
        finally:
            _limit(writers, "unlimited")


def make_disk(folder, *, may_mount):
    folder.mkdir()
    tmpfs = Tmpfs(folder)
    return tmpfs if may_mount and tmpfs.mount() else FileSizeLimit(folder)


def _limit(pids, size):
    for pid in pids:
        with suppress(FileNotFoundError):  # It has ended.
            owner = Path(f"/proc/{pid}").stat().st_uid
            _succeeds("prlimit", f"--pid={pid}", f"--fsize={size}:", user=owner)


def _succeeds(*command, **options):
    return subprocess.run(command, capture_output=True, cwd="/", **options).returncode == 0
