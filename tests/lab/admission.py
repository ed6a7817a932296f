"""Real admission policies, which imitate what managed clusters refuse."""

import contextlib

API = "admissionregistration.k8s.io/v1"
_PROBE = "admission-probe"


def _rule(resources, operations, group=""):
    return {"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": operations}


_POD = "object.spec.template.spec"
_WORKLOADS = _rule(["deployments"], ["CREATE", "UPDATE"], "apps")
# Each is what it matches, and what must hold.
POLICIES = {
    "no-taints": (
        _rule(["nodes"], ["UPDATE"]),
        "(has(object.spec.taints) ? object.spec.taints : []) "
        "== (has(oldObject.spec.taints) ? oldObject.spec.taints : [])",
    ),
    "protected-namespaces": (_rule(["pods"], ["DELETE"]), "request.namespace != 'kube-system'"),
    "reserved-tolerations": (
        _WORKLOADS,
        f"!has({_POD}.tolerations) || {_POD}.tolerations.all(t, has(t.key) && t.key != 'CriticalAddonsOnly')",
    ),
    "safeguards": (
        _WORKLOADS,
        f"{_POD}.containers.all(c, has(c.resources.limits) && 'cpu' in c.resources.limits"
        " && 'memory' in c.resources.limits && has(c.livenessProbe) && has(c.readinessProbe))",
    ),
    # Stands for the scheduler: where every node is Karpenter's, a pod that shuns them stays Pending.
    "only-karpenter-nodes": (_WORKLOADS, f"!has({_POD}.affinity) || !has({_POD}.affinity.nodeAffinity)"),
}
AKS_AUTOMATIC, EKS_AUTO_MODE = tuple(POLICIES), ("only-karpenter-nodes",)


@contextlib.contextmanager
def enforcing(lab, *names):
    """Returns once the API server enforces them, and ends once it no longer does."""

    def refuses_probe():
        probe = {"metadata": {"name": _PROBE}}
        return lab.kube.send("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", probe).status != 201

    probe = (_rule(["configmaps"], ["CREATE"]), f"object.metadata.name != '{_PROBE}'")
    policies = {name: POLICIES[name] for name in names} | {_PROBE: probe}  # the last, so it vouches for the rest
    for name, (rule, expression) in policies.items():
        spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}
        binding = {"policyName": name, "validationActions": ["Deny"]}
        for collection, body in (("validatingadmissionpolicies", spec), ("validatingadmissionpolicybindings", binding)):
            lab.kube.request("POST", f"/apis/{API}/{collection}", {"metadata": {"name": name}, "spec": body})
    lab.wait_until(refuses_probe, 30)
    try:
        yield
    finally:
        for name in policies:
            lab.kube.request("DELETE", f"/apis/{API}/validatingadmissionpolicybindings/{name}")
        lab.wait_until(lambda: not refuses_probe(), 30)
