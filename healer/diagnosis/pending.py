"""What can be said of a Pending pod that no rule has a finding for."""

from healer.model.quotes import excerpt
from healer.model.view import ClusterView


def describe_pending(view: ClusterView, name: str) -> str | None:
    """Return None where the pod is not Pending."""
    snapshot = view.snapshot
    waiting = next((pod for pod in snapshot.pending_pods if pod.full_name == name), None)
    known = [*snapshot.asked_pods, *(pod for pods in snapshot.pods.values() for pod in pods)]
    whole = next((pod for pod in known if pod.full_name == name and pod.is_pending), None)
    pod = waiting or whole
    if pod is None:
        return None
    since = waiting.since if waiting else whole.created if whole else view.now
    sentences = [f"{name} has been Pending for {view.ago(since)}" + (f", on {pod.node}" if pod.node else "")]
    if whole and whole.problem:
        sentences.append(f"Its status says: {excerpt(whole.problem)}")
    elif waiting and waiting.message:
        sentences.append(f"The scheduler says: {excerpt(waiting.message)}")
    elif not pod.node:
        sentences.append("No scheduler has looked at it yet")
    events = [event for event in view.all_events_about("Pod", name) if event.about.uid in (None, pod.uid)]
    if events:
        sentences.append(f"Its last Event says: {excerpt(events[0].message)}")
    if waiting and not pod.node and waiting.placement.avoids_karpenter:
        sentences.append("It refuses Karpenter's nodes, so Karpenter launches none for it")
    return ". ".join(sentence.removesuffix(".") for sentence in sentences) + "."
