"""Whole boot logs, written after the form of the real ones. A sound boot prints much that looks like a fault."""

import pytest

from healer.clouds.aws.join_faults import fault_in_boot_log
from healer.clouds.azure.records import azure_instance

KERNEL = """\
[    0.000000] Linux version 6.12.55-74.119.amzn2023.x86_64
[    0.412001] acpi PNP0A03:00: fail to add MMCONFIG information, can't access extended configuration space
[    1.907113] i8042: Warning: Keylock active
"""
CLOUD_INIT = """\
[    6.201] cloud-init[1502]: Cloud-init v. 22.2.2 running 'init'
[    6.913] cloud-init[1502]: __init__.py[WARNING]: Unhandled unknown content-type (application/node.eks.aws) userdata
"""
LOADED = "[    4.1] nodeadm[1401]: info init/init.go:65 Loading configuration..\n"
CONFIGURED = """\
[    5.0] nodeadm[1401]: info init/init.go:111 Configuring daemons...
[    5.2] nodeadm[1401]: info init/init.go:148 done! {"duration": 1.1}
"""
RUN = """\
[    9.0] nodeadm[1710]: info init/init.go:207 Ensuring daemon is running.. {"name": "kubelet"}
[    9.4] nodeadm[1710]: info init/init.go:211 Daemon is running {"name": "kubelet"}
[    9.5] nodeadm[1710]: info init/init.go:148 done! {"duration": 0.5}
"""
LOGIN = "Amazon Linux 2023\nip-192-0-2-7 login: "
FAILED = '[  640.0] nodeadm[1401]: fatal cli/main.go:35 Command failed {{"error": "{}"}}\n'
BOTTLEROCKET = "[  OK  ] Finished Bottlerocket userdata configuration system.\n"


def retries(count):
    return "".join(
        f"nodeadm[1401]: SDK DEBUG retrying request EC2/DescribeInstances, attempt {n}\n" for n in range(2, count)
    )


@pytest.mark.parametrize(
    ("middle", "fault"),
    [
        ("", None),
        (LOADED + retries(4) + CONFIGURED, None),
        (LOADED + retries(4) + CONFIGURED + RUN, "KubeletStarted"),
        (LOADED + retries(14) + CONFIGURED + RUN, "KubeletStarted"),
        (LOADED + retries(14), "NoPathToEc2"),
        (LOADED + retries(31) + FAILED.format("operation error EC2: DescribeInstances, i/o timeout"), "NoPathToEc2"),
        (LOADED + FAILED.format("no config in chain"), "NodeadmConfig"),
        (LOADED + FAILED.format("CIDR is missing in cluster configuration"), "NodeadmConfig"),
        (BOTTLEROCKET + "[  OK  ] Started Kubelet.\n", None),
        (BOTTLEROCKET + "[  304.2] pluto[1102]: Timed out retrieving private DNS name from EC2\n", "NoPathToEc2"),
    ],
)
def test_what_a_boot_log_says(middle, fault):
    assert fault_in_boot_log(KERNEL + middle + CLOUD_INIT + LOGIN) == fault


@pytest.mark.parametrize(
    ("message", "fault"), [("Enable failed: exit status=51 [stdout] token", "ExitStatus51"), ("Enable succeeded", None)]
)
def test_only_the_exit_status_of_azures_script_is_kept(message, fault):
    view = {"extensions": [{"name": "cse-agent-karpenter", "statuses": [{"message": message}]}]}
    vm = {"id": "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/a", "instanceView": view}
    assert azure_instance(vm).join_fault == fault
