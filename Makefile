# Each target installs what is missing and builds first. docs/development.md has the details.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/main
JOBS ?= $(shell nproc)

BIN := $(VENV)/bin
COMMA := ,
OLDEST_JAX := 0.10.2
OLDEST := $(CURDIR)/$(BUILD)/oldest-jax
SANITIZERS ?= address,undefined
SANITIZED := build/sanitized-$(firstword $(subst $(COMMA), ,$(SANITIZERS)))
ARM_LAYERS ?= ir semantics sim golden tools
FUZZ_SECONDS ?= 900
FUZZ_TARGETS := $(addprefix fuzz-,parser interpreter golden schedule)
PYTEST = "$(BIN)/python" -m pytest --numprocesses $(JOBS) --dist worksteal $(PYTEST_ARGS)
WITH_PYTHON = -G Ninja -DPLSIM_PYTHON=ON -DPLSIM_UNITY_TESTS=ON \
  -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" -DPLSIM_XLA_INCLUDE="$(OLDEST)/jaxlib/include"
CXX_FILES = $(shell git ls-files --cached --others --exclude-standard '*.cpp' '*.h')

PACKAGES := g++ (>= 4:12), cmake (>= 3.22), ninja-build, ccache, libfmt-dev, catch2, \
  libboost-dev (>= 1.81) | libboost1.81-dev, python3-dev, python3-venv

# Lets checkouts in different folders share their objects.
export CCACHE_BASEDIR := $(CURDIR)

.PHONY: build demo test test-cpp test-python test-oldest-jax test-arm sanitize lint format \
  benchmark wheel fuzz fuzzers $(FUZZ_TARGETS) configure packages browser-packages \
  arm-packages lint-packages clean

build: configure
	cmake --build $(BUILD) -j $(JOBS) --target _core plsim-ir
	cmake --install $(BUILD) --component extension --prefix python
	cmake --install $(BUILD) --component tools --prefix "$(VENV)"

demo: build
	"$(BIN)/plsim" run --chip tpu-v5e examples/tpu_stores.py
	"$(BIN)/plsim" run --chip tpu-v5e examples/flash_attention.py
	"$(BIN)/plsim" run --chip h100 --devices 8 examples/all_reduce.py

test: test-cpp test-python

test-cpp: build
	cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure

test-python: build
	$(PYTEST)

test-oldest-jax: build
	PYTHONPATH="$(OLDEST)" $(PYTEST)

test-arm: packages arm-packages
	cmake -S . -B build/arm64 -G Ninja --toolchain cmake/arm64.cmake -DPLSIM_UNITY_TESTS=ON
	cmake --build build/arm64 -j $(JOBS) --target $(addsuffix _tests,$(ARM_LAYERS))
	for layer in $(ARM_LAYERS); do \
	  ctest --test-dir build/arm64 -R "^$$layer$$" --no-tests=error --output-on-failure || exit; done

sanitize: configure
	cmake -S . -B $(SANITIZED) $(WITH_PYTHON) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1 \
	  -DPLSIM_SANITIZE=$(SANITIZERS)
	cmake --build $(SANITIZED) -j $(JOBS)
	ctest --test-dir $(SANITIZED) -j $(JOBS) --output-on-failure
	"$(BIN)/python" tools/sanitize_python.py $(SANITIZED)

fuzzers: packages
	@tools/install-packages "clang, libclang-rt-dev"
	CXX=clang++ cmake -S . -B build/fuzz -G Ninja -DCMAKE_BUILD_TYPE=Debug -DPLSIM_TESTS=OFF \
	  -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1" -DPLSIM_SANITIZE=address,undefined -DPLSIM_FUZZ=ON
	cmake --build build/fuzz -j $(JOBS)

fuzz: $(FUZZ_TARGETS)

$(FUZZ_TARGETS): fuzz-%: fuzzers
	mkdir -p build/fuzz/corpus/$*
	build/fuzz/tools/$@ -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=build/fuzz/ \
	  build/fuzz/corpus/$* tests/tools/corpus/$*

lint: configure lint-packages
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	@clang-format --dry-run --Werror $(CXX_FILES)
	run-clang-tidy -p $(BUILD) -j $(JOBS) -quiet -extra-arg=-Wno-unknown-warning-option \
	  -extra-arg=-D_Py_USE_GCC_BUILTIN_ATOMICS=1 \
	  '^(?!.*/(nanobind/|tests/main.cpp))'

format: $(VENV)/installed lint-packages
	"$(BIN)/ruff" check --fix-only
	"$(BIN)/ruff" format
	@clang-format -i $(CXX_FILES)

benchmark: build
	"$(BIN)/python" -m tools.benchmark

wheel: $(VENV)/installed
	"$(BIN)/python" -m pip wheel --no-deps --wheel-dir dist .

configure: $(BUILD)/build.ninja

$(BUILD)/build.ninja: $(VENV)/installed $(BUILD)/oldest-jax/installed
	cmake -S . -B $(BUILD) $(WITH_PYTHON)
	touch $@

# pip installs the dependencies and the entry points. It compiles nothing: `build` does that.
$(VENV)/installed: pyproject.toml | packages
	test -x "$(BIN)/pip" || "$(PYTHON)" -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --upgrade scikit-build-core nanobind
	"$(BIN)/python" -m pip install --quiet --no-build-isolation --editable '.[dev]' \
	  --config-settings=wheel.cmake=false --config-settings=editable.mode=inplace
	touch $@

# Its FFI headers build the extension, and on PYTHONPATH it hides the newest JAX.
$(BUILD)/oldest-jax/installed: | $(VENV)/installed
	"$(BIN)/python" -m pip install --quiet --upgrade --target "$(OLDEST)" jax==$(OLDEST_JAX)
	touch $@

packages:
	@tools/install-packages "$(PACKAGES)"

browser-packages:
	@tools/install-packages chromium

arm-packages:
	@tools/install-packages "g++-aarch64-linux-gnu, qemu-user"

lint-packages:
	@tools/install-packages "clang-format, clang-tidy"

clean:
	rm -rf build dist python/plsim/_core.*.so
