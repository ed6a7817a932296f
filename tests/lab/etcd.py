"""etcd's JSON gateway. Writing here skips the API server, which would stamp every object with the present time."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable

import urllib3

BATCH = 100


class Etcd:
    def __init__(self, url: str):
        self._pool = urllib3.connection_from_url(url, maxsize=8, retries=False, timeout=60)

    def close(self) -> None:
        self._pool.close()

    def put(self, values: dict[str, bytes]) -> dict[str, int]:
        """Returns each key's new revision, which is its object's resourceVersion."""
        keys, revisions = list(values), {}
        for start in range(0, len(keys), BATCH):
            batch = keys[start : start + BATCH]
            puts = [{"requestPut": {"key": _encode(key), "value": _encode(values[key])}} for key in batch]
            revisions |= dict.fromkeys(batch, int(self._post("txn", {"success": puts})["header"]["revision"]))
        return revisions

    def delete(self, keys: Iterable[str]) -> None:
        """A revision each, as the API server gives them: a watch that resumes within a revision loses the rest."""
        for key in keys:
            self._post("deleterange", {"key": _encode(key)})

    def delete_all(self, prefix: str) -> None:
        """In one revision, so only while nothing watches them."""
        self._post(
            "deleterange", {"key": _encode(prefix), "range_end": _encode(prefix[:-1] + chr(ord(prefix[-1]) + 1))}
        )

    def compact(self, revision: int) -> None:
        """As the API server does every five minutes. No watch can then start before that revision."""
        self._post("compaction", {"revision": revision, "physical": True})

    def revision(self, key: str) -> int | None:
        found = self._post("range", {"key": _encode(key), "keys_only": True}).get("kvs")
        return int(found[0]["mod_revision"]) if found else None

    def revisions(self, prefix: str) -> dict[str, int]:
        return {key: int(pair["mod_revision"]) for key, pair in self._range(prefix, keys_only=True)}

    def values(self, prefix: str) -> dict[str, bytes]:
        return {key: b64decode(pair["value"]) for key, pair in self._range(prefix, keys_only=False)}

    def _range(self, prefix: str, keys_only: bool) -> list[tuple[str, dict]]:
        end = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        answer = self._post("range", {"key": _encode(prefix), "range_end": _encode(end), "keys_only": keys_only})
        return [(b64decode(pair["key"]).decode(), pair) for pair in answer.get("kvs", [])]

    def _post(self, call: str, body: dict) -> dict:
        response = self._pool.request("POST", f"/v3/kv/{call}", body=json.dumps(body))
        if response.status != 200:
            raise RuntimeError(f"etcd {call}: {response.status} {response.data.decode()}")
        return json.loads(response.data)


def _encode(value: str | bytes) -> str:
    return b64encode(value.encode() if isinstance(value, str) else value).decode()
