"""Builds healer's image from the Dockerfile, and the disk of a machine that can run it. Needs root and a network."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from healer import __version__
from tests.lab.binaries import binary

ROOT = Path(__file__).parents[2]
BUILT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "healer-lab" / "kubelet"
REPOSITORY = "localhost/karpenter-healer"
BUSYBOX = "localhost/busybox:lab"
_SUITE = "bookworm"
_OF_THE_BASE = "python3,python3-pip,python3-venv,ca-certificates"
_OF_THE_MACHINE = ("containerd", "runc", "containernetworking-plugins", "iptables", "kmod", "busybox-static")
_TRUSTED = "/etc/ssl/certs/ca-certificates.crt"


def run(*command, **options) -> str:
    return subprocess.run(list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def buildah(*args) -> str:
    """With these two choices it needs no privilege beyond root's in a container."""
    place = ("--root", BUILT / "images", "--runroot", BUILT / "run", "--storage-driver", "vfs")
    return run("buildah", *place, *args, env=os.environ | {"BUILDAH_ISOLATION": "chroot"}).strip()


def image_of(folder: Path, name: str, *configuration: str) -> None:
    container = buildah("from", "scratch")
    buildah("add", "--quiet", container, folder, "/")
    buildah("config", "--env", "PATH=/usr/bin:/bin", *configuration, container)
    buildah("commit", "--quiet", "--rm", container, name)


def export(name: str, file: str) -> None:
    (BUILT / file).unlink(missing_ok=True)
    buildah("push", "--quiet", name, f"docker-archive:{BUILT / file}:{name}")


def build_what_does_not_change(scratch: Path) -> None:
    system = scratch / "system"
    run("debootstrap", "--variant=minbase", f"--include={_OF_THE_BASE}", _SUITE, system)
    run("chroot", system, "apt-get", "clean")
    image_of(system, "localhost/base")

    install = ("apt-get", "install", "--yes", "--no-install-recommends", *_OF_THE_MACHINE, "linux-image-cloud-amd64")
    run("chroot", system, *install, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    shutil.copy(binary("kubelet"), system / "usr/bin/kubelet")
    shutil.copy(next(system.glob("boot/vmlinuz-*")), BUILT / "kernel")
    shutil.copy(next(system.glob("boot/initrd.img-*")), BUILT / "initrd")
    # The rest of its start comes on a second disk, so that changing it needs no new build.
    (system / "sbin/lab-init").write_text("#!/bin/sh\nmkdir -p /lab\ntar xf /dev/vdb -C /lab\nexec sh /lab/start.sh\n")
    (system / "sbin/lab-init").chmod(0o755)

    tools = scratch / "busybox" / "bin"
    tools.mkdir(parents=True)
    shutil.copy(system / "bin/busybox", tools)
    for name in run(tools / "busybox", "--list").split():
        if name != "busybox":
            (tools / name).symlink_to("busybox")
    image_of(tools.parent, BUSYBOX, "--cmd", "sleep 2147483647")
    export(BUSYBOX, "busybox.tar")
    run("mkfs.ext4", "-q", "-F", "-d", system, BUILT / "disk.part", "6G")
    (BUILT / "disk.part").rename(BUILT / "disk")


def build_healer() -> None:
    """The build trusts the same authorities as this machine, which may reach the packages through a proxy."""
    name = f"{REPOSITORY}:{__version__}"
    options = ("--build-arg", "BASE_IMAGE=localhost/base", "--volume", f"{_TRUSTED}:{_TRUSTED}:ro")
    index = ("--build-arg", "PIP_INDEX_URL") if "PIP_INDEX_URL" in os.environ else ()
    buildah("build", "--quiet", *options, *index, "--tag", name, ROOT)
    export(name, "healer.tar")
    buildah("rmi", name)


if __name__ == "__main__":
    BUILT.mkdir(parents=True, exist_ok=True)
    for program in ("etcd", "kubectl", "helm"):
        binary(program)
    if not (BUILT / "disk").exists():
        with tempfile.TemporaryDirectory(dir=BUILT) as scratch:
            build_what_does_not_change(Path(scratch))
    build_healer()
