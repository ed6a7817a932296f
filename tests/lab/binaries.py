"""Finds the programs that the lab runs, and installs them from conda-forge on first use."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

KUBERNETES = "1.34.3"
# conda-forge's etcd is 3.4.16. Below 3.4.31 the API server sends consistent lists to etcd instead of answering from
# its watch cache: as correct, but slower on a large fleet. KUBEBUILDER_ASSETS can supply a newer one.
CONTROL_PLANE = (f"kubernetes-server={KUBERNETES}", "etcd")
PACKAGES = {
    "etcd": CONTROL_PLANE,
    "kube-apiserver": CONTROL_PLANE,
    "kube-controller-manager": CONTROL_PLANE,
    "kube-scheduler": CONTROL_PLANE,
    "kubectl": ("kubernetes-client=1.34",),
    "kubelet": (f"kubernetes-node={KUBERNETES}",),
    "helm": ("kubernetes-helm=4",),
}


def binary(name: str) -> Path:
    """The path of a program. KUBEBUILDER_ASSETS wins for whatever it holds."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (Path(assets) / name).exists():
        return Path(assets) / name
    return _installed(PACKAGES[name]) / "bin" / name


def _installed(specs: tuple[str, ...]) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "healer-lab"
    prefix = cache / hashlib.sha256(" ".join(specs).encode()).hexdigest()[:12]
    done = prefix / ".complete"
    if done.exists():
        return prefix
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            # A process of its own keeps rattler's native threads out of the tests.
            command = [sys.executable, __file__, str(prefix), *specs]
            result = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
            if result.returncode:
                raise RuntimeError(f"cannot install {', '.join(specs)} from conda-forge:\n{result.stderr}")
            done.touch()
    return prefix


async def _install(prefix: str, specs: list[str]) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
