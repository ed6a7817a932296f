"""Everything that healer can do, each action in one declaration. No I/O: `execute` has the handler that writes."""

from healer.actions import cleanup, crds, defence, disruption, drill, reboot

__all__ = ["cleanup", "crds", "defence", "disruption", "drill", "reboot"]
