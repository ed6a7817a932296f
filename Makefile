# Each target makes the virtual environment that it needs. Python 3.11 or newer and make are enough.
PYTHON ?= python3
RUN := .venv/bin
DEV := .venv-dev/bin

.PHONY: demo test test-unit test-browser test-karpenter test-kubelet lint soak bench dist

demo: .venv/installed
	@$(RUN)/healer demo

# Four workers even on two cores, since each spends a third of its time waiting for servers.
test: .venv-dev/installed
	$(DEV)/pytest -n 4 --dist worksteal $(ARGS)

test-unit: .venv-dev/installed
	$(DEV)/pytest -n auto --maxprocesses 4 --dist worksteal --hypothesis-profile quick tests/unit $(ARGS)

test-browser: .venv-dev/installed
	$(DEV)/pytest -m browser

# Karpenter listens on every interface, so it gets a network that has only loopback. The stories run side by side.
test-karpenter: .venv-dev/installed
	@test -x "$(KARPENTER)" || { echo "Set KARPENTER to a controller binary, named like karpenter-1.12.1 or karpenter-azure-1.7.1"; exit 2; }
	$(DEV)/python -c 'from tests.lab.binaries import binary; binary("etcd"), binary("helm")'
	KARPENTER=$(abspath $(KARPENTER)) unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - \
		$(DEV)/pytest -n 10 --dist worksteal -rP -m 'karpenter and not baseline' tests/karpenter $(ARGS)

# Needs root, and Debian's qemu-system-x86, buildah and debootstrap. Only the build has a network.
test-kubelet: .venv-dev/installed
	$(DEV)/python -m tests.kubelet.build
	unshare --net sh -c 'ip link set lo up && exec "$$@"' - $(DEV)/pytest -rP -m kubelet tests/kubelet $(ARGS)

# What a release publishes, but for the image.
dist: .venv-dev/installed
	rm -rf dist
	$(DEV)/pip wheel --quiet --no-deps --wheel-dir dist .
	"$$($(DEV)/python -c 'from tests.lab.binaries import binary; print(binary("helm"))')" package deploy/helm/healer --destination dist
	cd dist && sha256sum -- * > SHA256SUMS

lint: .venv-dev/installed
	$(DEV)/ruff check healer tests
	$(DEV)/ruff format --check healer tests
	$(DEV)/mypy
	$(DEV)/lint-imports

soak: .venv-dev/installed
	$(DEV)/pytest -n auto --maxprocesses 4 --hypothesis-profile soak -m 'soak or property'

bench: .venv-dev/installed
	$(DEV)/python -m tests.bench $(ARGS)

# The hashed pins come first, so that what is tested is what the image runs.
.venv/installed: EXTRAS :=
.venv-dev/installed: EXTRAS := [dev]
%/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --require-hashes -r requirements.txt
	$*/bin/pip install --quiet --editable '.$(EXTRAS)'
	$*/bin/python -m compileall -q healer
	touch $@
