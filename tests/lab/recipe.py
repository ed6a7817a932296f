"""What a test may ask of a machine, and what it gets by default."""

from dataclasses import dataclass, field

from . import arm, ec2
from .clock import Age, seconds

LIKE_NODE = "like the Node"


@dataclass
class Recipe:
    """The options of `Lab.machine`. Among labels and tags, a value of None removes a usual one."""

    name: str | None = None
    cloud: str = "aws"
    pool: str | None = "default"  # None: a standalone claim
    zone: str | None = None
    age: Age | None = None  # two hours, or an hour more than `since` or a deletion if that is longer
    ready: bool | str = True
    since: Age | None = None  # of the Ready transition. If not Ready: the deletion's age, else an hour at most
    reason: str | None = None
    kubelet: str | None = None  # "alive", "dead" or "never"; by default alive if Ready, and else dead
    node: bool = True
    claim: bool = True
    instance: str | None = "running"  # a state, or "forgotten"; None for a claim that never launched
    deleting: Age | None = None
    claim_deleting: Age | None = LIKE_NODE
    karpenter: bool = True  # False: a managed node group's node
    scale_set: str | None = None
    registered: bool = True
    initialized: bool = True
    conditions: dict = field(default_factory=dict)  # the Node's: {type: (status, age, reason, message)}
    claim_conditions: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    claim_annotations: dict = field(default_factory=dict)
    claim_name: str | None = None
    claim_spec: dict | None = None
    taints: tuple | list = ()
    finalizers: list | None = None  # instead of Karpenter's, on both Node and claim
    tags: dict = field(default_factory=dict)
    cluster: str = "prod"
    account: str = ec2.ACCOUNT
    subscription: str = arm.SUBSCRIPTION
    group: str = arm.GROUP
    provider_id: str | None = None  # what Node and claim say, instead of the truth
    requests: dict | None = None
    used: bool = True
    pods: int = 0

    def __post_init__(self):
        if self.kubelet not in (None, "alive", "dead", "never"):
            raise ValueError(f"no such kubelet: {self.kubelet!r}")
        if self.claim_deleting == LIKE_NODE:
            self.claim_deleting = self.deleting
        if self.age is None:
            self.age = max(seconds(age or 0) for age in ("1h", self.since, self.deleting, self.claim_deleting)) + 3600
        healthy = str(self.ready) == "True"
        if self.kubelet == "never" and str(self.ready) == "Unknown":
            self.reason = self.reason or "NodeStatusNeverUpdated"
        if self.since is None:
            from_birth = healthy or self.kubelet == "never"
            self.since = self.age if from_birth else self.deleting or min(seconds(self.age), 3600)
        self.kubelet = self.kubelet or ("alive" if healthy else "dead")
        self.zone = self.zone or {"aws": f"{ec2.REGION}a", "azure": f"{arm.LOCATION}-1"}[self.cloud]
        self.claim = self.claim and self.karpenter
        if self.instance is None:
            self.node = self.registered = False
        self.initialized = self.initialized and self.registered
