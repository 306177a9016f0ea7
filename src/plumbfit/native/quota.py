"""The share of the processors that Linux's control groups grant, as in a container."""

import math
from functools import cache
from pathlib import Path, PurePosixPath

_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}  # v2, v1


def _quota_in(folder: Path, files: list[str]) -> float:
    try:
        quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
    except (OSError, ValueError):  # no such group, or "max"
        return math.inf
    return quota / period if quota > 0 else math.inf


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """In processors: the least quota of this process's group and those above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return math.inf
    quotas = [math.inf]
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for controller in _QUOTA_FILES.keys() & controllers.split(","):
            mount = root / "sys/fs/cgroup" / controller
            for level in group, *group.parents:
                quotas.append(_quota_in(mount / level, _QUOTA_FILES[controller]))
    return min(quotas)
