"""Finding a copy of a CRD in the policy's sources. The project bundles none."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from healer.errors import InputError, ServiceError
from healer.files import read_at_most
from healer.kube.api import Api
from healer.kube.helm import Release, deployed_releases
from healer.kube.manifests import LARGEST_CRD_FILE, find_crd, portable
from healer.kube.wire import Json
from healer.model import names
from healer.model.crds import CrdCandidate, digest_of, fingerprint
from healer.model.karpenter import Karpenter
from healer.model.providers import provider_of
from healer.model.text import shorten
from healer.model.view import ClusterView
from healer.policy.schema import CrdSource
from healer.store.backups import load_backup
from healer.tasks import SharedRead
from healer.web.client import download

_UPSTREAM = "https://raw.githubusercontent.com/{repository}/v{version}/pkg/apis/crds/{file}"


def _candidate(source: str, manifest: Json, *, names_version: bool = False) -> CrdCandidate:
    return CrdCandidate(source, manifest, digest_of(manifest["spec"]), names_version)


def candidate_from_file(path: Path, name: str) -> CrdCandidate:
    """A person vouches for its version."""
    try:
        manifest = find_crd(read_at_most(path, LARGEST_CRD_FILE), name)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if manifest is None:
        raise InputError(f"{path}: it holds no CustomResourceDefinition named {name}")
    return _candidate(f"the file {path}", manifest, names_version=True)


def _from_directory(folder: Path, name: str) -> CrdCandidate:
    files = [file for file in folder.iterdir() if file.suffix.lower() in (".yaml", ".yml", ".json") and file.is_file()]
    broken = []
    for file in sorted(files, key=lambda file: (file.name != names.crd_file(name), file.name)):
        try:
            if manifest := find_crd(read_at_most(file, LARGEST_CRD_FILE), name):
                return _candidate(f"the file {file}", manifest)
        except ValueError as error:
            broken.append(f"{file.name}: {error}")
    raise ValueError(f"no file in {folder} holds it" + (f" ({broken[0]})" if broken else ""))


def url_of(source: CrdSource, name: str, karpenter: Karpenter) -> str:
    template = source.template or _UPSTREAM.replace(
        "{repository}", provider_of(karpenter.provider).repository or "{provider}"
    )
    known = {"provider": karpenter.provider, "version": karpenter.version_text, "file": names.crd_file(name)}
    for key, value in known.items():
        if value is None and f"{{{key}}}" in template:
            raise ValueError(f"Karpenter's {key} is not known; set karpenter.{key} in the policy")
    return template.format(**known)


def helm_namespace(view: ClusterView) -> str:
    return view.karpenter.controller.namespace if view.karpenter.controller else "kube-system"


class CrdSources:
    def __init__(self, api: Api, view: ClusterView) -> None:
        self._api = api
        self._view = view
        self.releases: SharedRead[list[Release]] = SharedRead(lambda: deployed_releases(api, helm_namespace(view)), 600)

    async def candidate(self, name: str, sources: Sequence[CrdSource]) -> CrdCandidate:
        misses: list[str] = []
        for source in sources:
            try:
                return replace(await self._ask(source, name), misses=tuple(misses))
            except OSError as error:
                misses.append(f"{source.type}: cannot read {error.filename}: {error.strerror}")
            except (ValueError, ServiceError) as error:
                misses.append(f"{source.type}: {shorten(str(error), 200)}")
        return CrdCandidate(misses=tuple(misses))

    async def _ask(self, source: CrdSource, name: str) -> CrdCandidate:
        if source.type == "directory":
            return await asyncio.to_thread(_from_directory, Path(source.path or ""), name)
        if source.type == "helm":
            return await self._from_helm(name)
        if source.type == "backup":
            return await self._from_backup(name)
        return await self._from_url(source, name)

    async def _from_helm(self, name: str) -> CrdCandidate:
        releases = await self.releases.get()
        for release in releases:  # templated CRDs first: a crds/ folder is only what was installed at the start
            for document in re.split(r"(?m)^---\s*$", release.manifest):
                if name in document and "CustomResourceDefinition" in document:
                    with contextlib.suppress(ValueError):
                        if manifest := find_crd(document.encode(), name):
                            return replace(
                                self._of_release(release, manifest), helm_owner=(release.namespace, release.name)
                            )
        for release in releases:
            for file in release.crd_files:
                if name.encode() in file and (manifest := find_crd(file, name)):
                    return self._of_release(release, manifest)
        raise ValueError(f"no release in {helm_namespace(self._view)} holds it")

    def _of_release(self, release: Release, manifest: Json) -> CrdCandidate:
        matches = release.chart_version.removeprefix("v") == self._view.karpenter.version_text
        return _candidate(f"the Helm release {release.namespace}/{release.name}", manifest, names_version=matches)

    async def _from_backup(self, name: str) -> CrdCandidate:
        crds = self._view.snapshot.crds
        running = self._view.karpenter.version_text
        if name in crds:
            raise ValueError("it only holds what is installed")
        backup = await load_backup(self._api, name)
        if backup is None:
            raise ValueError("no healing pass has seen this CRD")
        if backup.is_newer_format:
            raise ValueError("the copy is in a newer healer's format")
        if backup.karpenter_version != (running or names.UNKNOWN_VERSION):
            raise ValueError(f"the copy is from version {backup.karpenter_version}, and this is {running or 'unknown'}")
        if running is None and not set(fingerprint(crds, name).split("-")) <= set(backup.beside.split("-")):
            raise ValueError("the version is unknown, and Karpenter's other CRDs have changed since the copy was made")
        manifest = portable(backup.manifest())
        if manifest["metadata"]["name"] != name:
            raise ValueError("the copy is of another CRD")
        return _candidate("healer's backup", manifest, names_version=True)

    async def _from_url(self, source: CrdSource, name: str) -> CrdCandidate:
        url = url_of(source, name, self._view.karpenter)
        expected = source.sha256.get(name) if isinstance(source.sha256, dict) else source.sha256
        if source.sha256 is not None and expected is None:
            raise ValueError("sha256 has no entry for it")
        data = await download(url, LARGEST_CRD_FILE, self._api.connection.timeout)
        if expected and (actual := hashlib.sha256(data).hexdigest()) != expected.lower():
            raise ValueError(f"its sha256 is {actual}, not the one in the policy")
        manifest = find_crd(data, name)
        if manifest is None:
            raise ValueError("the download holds no CRD of that name")
        names_version = source.template is None or "{version}" in source.template
        return _candidate(f"a download from {urlsplit(url).hostname}", manifest, names_version=names_version)
