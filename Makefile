# Each target first installs what it needs and the machine lacks. Everything uses the release
# profile and the whole workspace's features, so that the dependencies compile once.

ALL := --release --locked --workspace
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
BIN := $(TARGET)/release
VENV := $(TARGET)/venv
PIP_INSTALL := $(VENV)/bin/pip install --quiet --disable-pip-version-check
# The GPU, or lavapipe where there is none. It is looked for only once the daemon is built.
VULKAN_DEVICE ?= $(shell $(BIN)/raycastd devices 2>/dev/null | grep ' GPU, ' | grep -qv unusable \
	&& echo gpu || echo llvmpipe)

.PHONY: demo build install-python test test-rust test-python test-promises test-structure
.PHONY: test-rust-vulkan test-rust-cpu test-python-vulkan test-python-cpu test-prerequisites
.PHONY: test-cuda test-cuda-stand-in test-full test-containers test-proxies amd-registers lint
.NOTPARALLEL:

# With no server named, raycast starts the daemon that lies beside it.
demo: build
	env -u RAYCASTD_SERVER $(BIN)/raycast demo -o demo.png

build:
	@scripts/prerequisites compiler driver
	cargo build $(ALL) --bin raycastd --bin raycast

install-python: build $(VENV)/installed
	$(PIP_INSTALL) --no-build-isolation --no-deps --force-reinstall .

# The end-to-end suites run once on each backend. Their daemons take it from RAYCASTD_DEVICE.
test: test-rust test-python
test-rust: test-rust-vulkan test-rust-cpu
test-python: test-python-vulkan test-python-cpu

test-rust-vulkan: build test-prerequisites
	RAYCASTD_DEVICE=$(VULKAN_DEVICE) cargo test $(ALL) --no-fail-fast

# What is skipped here names its own device, and has run above.
test-rust-cpu: build test-prerequisites
	RAYCASTD_DEVICE=cpu cargo test $(ALL) --no-fail-fast --test queries --test service --test client \
		-- --skip warm_up:: --skip backends::

test-python-vulkan: install-python test-prerequisites
	RAYCASTD_DEVICE=$(VULKAN_DEVICE) $(VENV)/bin/pytest

test-python-cpu: install-python test-prerequisites
	RAYCASTD_DEVICE=cpu $(VENV)/bin/pytest

test-prerequisites:
	@scripts/prerequisites vulkan validation spirv open3d

# Needs an NVIDIA GPU, and a Python that has PyTorch, Warp and any others of these libraries.
CUDA_LIBRARIES ?= torch,warp
CUDA_PYTHON ?= $(VENV)/bin/python
test-cuda: install-python test-prerequisites
	RAYCASTD_TEST_LIBRARIES=$(CUDA_LIBRARIES) $(CUDA_PYTHON) -m pytest client/python/tests/device

# The same, but for what only the real libraries have, with a stand-in for CUDA's driver. It needs a
# Vulkan driver that exports memory, such as the lavapipe of Mesa 26.
test-cuda-stand-in: export RAYCASTD_DEVICE = $(VULKAN_DEVICE)
test-cuda-stand-in: install-python test-prerequisites
	mkdir -p $(TARGET)/stand-in && ln -sf $(BIN)/libcuda_stand_in.so $(TARGET)/stand-in/libcuda.so.1
	LD_LIBRARY_PATH=$(TARGET)/stand-in RAYCASTD_TEST_LIBRARIES=interface $(VENV)/bin/pytest \
		client/python/tests/device --ignore client/python/tests/device/test_libraries.py

# Needs micromamba, and the last release's commit in the clone.
test-promises: install-python $(TARGET)/buf/bin/buf
	$(VENV)/bin/pytest tests/promises

test-structure: $(VENV)/installed
	$(VENV)/bin/pytest tests/structure

# The same tests, with the soaks at full length, and those that are too slow for every change.
test-full: export RAYCASTD_TEST_FULL = 1
test-full: test
	RAYCASTD_DEVICE=$(VULKAN_DEVICE) cargo test $(ALL) --test client -- --ignored ::full_

test-proxies: install-python
	@scripts/prerequisites proxies
	$(VENV)/bin/pytest tests/proxies

# Needs root, to make its base images with debootstrap.
test-containers: build
	@scripts/prerequisites containers
	docker/test/run $(BIN)

# Mesa compiles for these cards without one. The first has only subgroups of 64.
amd-registers:
	@scripts/prerequisites compiler vulkan
	cargo build $(ALL) --example registers
	for card in polaris10:64 navi21:32 navi21:64 gfx1100:32 gfx1100:64; do \
		RADV_FORCE_FAMILY=$${card%:*} $(BIN)/examples/registers $${card#*:} || exit; \
	done

lint: $(VENV)/installed
	@scripts/prerequisites compiler lint
	cargo fmt --all --check
	cargo clippy $(ALL) --all-targets -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	git grep -l '^#!/usr/bin/env bash' | xargs shellcheck --external-sources
	@# A kind with no schema only draws a warning, so every line has to be a pass.
	$(VENV)/bin/kubernetes-validate --strict docker/kubernetes.yaml \
		| awk '{ print } !/ passed / { bad = 1 } END { exit bad || !NR }'

$(VENV)/installed: scripts/requirements.txt client/python/requirements-test.txt
	@scripts/prerequisites python
	python3 -m venv $(VENV)
	$(PIP_INSTALL) --requirement $<
	touch $@

$(TARGET)/buf/bin/buf:
	micromamba create --yes --quiet --prefix $(TARGET)/buf --channel conda-forge 'buf=1'
