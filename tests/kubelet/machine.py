"""An emulated machine with a real kernel, containerd and kubelet. It reaches this machine's loopback, and no more."""

import json
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.kubelet.build import BUILT, BUSYBOX
from tests.lab.background import Child
from tests.lab.control_plane import kubeconfig

# QEMU gives the guest this address for the host. With this range for Services, it is the API server's Service too.
HOST = "192.0.2.1"
NETWORK = "192.0.2.0/24"
GUEST = "192.0.2.15"

_CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{BUSYBOX}"
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
"""
_PODS_ADDRESSES = {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
_BRIDGE = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipMasq": True, "ipam": _PODS_ADDRESSES}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "cgroupfs",
    "resolvConf": "",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}


class EmulatedMachine:
    def __init__(self, lab, name: str, provider_id: str, images=("busybox.tar",)):
        assert [each for _, each in socket.if_nameindex()] == ["lo"], "its kubelet lets anyone in"
        self.name = name
        self._directory = Path(tempfile.mkdtemp(dir=lab.directory))
        self._pack(lab, provider_id, images)
        command = [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "3072"),
            *("-display", "none", "-serial", "stdio", "-monitor", "none"),
            *("-kernel", BUILT / "kernel", "-initrd", BUILT / "initrd"),
            *("-append", "root=/dev/vda rw init=/sbin/lab-init console=ttyS0 net.ifnames=0 quiet"),
            *("-drive", f"file={BUILT / 'disk'},format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={self._directory / 'lab.tar'},format=raw,if=virtio,readonly=on"),
            *("-nic", f"user,model=virtio-net-pci,net={NETWORK},host={HOST},hostfwd=tcp:{GUEST}:10250-:10250"),
            *("-device", "virtio-rng-pci"),
        ]
        with (self._directory / "console").open("w") as console:
            self._qemu = Child(command, stdin=subprocess.PIPE, stdout=console, stderr=console, text=True)

    @property
    def console(self) -> str:
        return (self._directory / "console").read_text(errors="replace")

    def type(self, command: str) -> None:
        self._qemu.process.stdin.write(f"{command}\n")
        self._qemu.process.stdin.flush()

    def freeze_kubelet(self) -> None:
        self.type("kill -STOP $(busybox pidof kubelet)")

    def reboot(self) -> None:
        self.type("sync; busybox reboot -f")

    def close(self) -> None:
        print(self.console[-3000:])
        self._qemu.stop()
        self._qemu.process.stdin.close()

    def _pack(self, lab, provider_id: str, images) -> None:
        flags = f"--hostname-override={self.name} --provider-id={provider_id} --node-ip={GUEST}"
        login = kubeconfig(f"https://{HOST}", Path("/lab/ca.crt"), lab.plane.tokens["admin"])
        texts = {
            "containerd.toml": _CONTAINERD,
            "network.conflist": json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [_BRIDGE]}),
            "kubelet.json": json.dumps(_KUBELET),
            "kubeconfig": json.dumps(login),
            "kubelet.flags": f"--config=/lab/kubelet.json --kubeconfig=/lab/kubeconfig {flags}",
        }
        files = [Path(__file__).with_name("start.sh"), lab.services.certs.ca, *(BUILT / image for image in images)]
        for name, text in texts.items():
            (self._directory / name).write_text(text)
            files.append(self._directory / name)
        with tarfile.open(self._directory / "lab.tar", "w") as archive:
            for file in files:
                archive.add(file, file.name)
