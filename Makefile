# Each target does all of its own set-up: it needs only Python 3.11 or later and a C compiler.
# Tools and TensorFlow go into .venv, and everything else under build/. JAX and PyTorch have
# environments of their own, because TensorFlow and Keras import them wherever they find them.

PYTHON ?= python3
WERROR ?= OFF
JOBS ?= $(shell nproc)
PARSERS ?= tile protobuf json visibility
FUZZ_SECONDS ?= 600

TENSORFLOW := 2.22
OLDER_TENSORFLOWS := 2.19 2.21
NEWEST_JAX := 0.12.1

BIN := $(CURDIR)/.venv/bin
PIP := "$(BIN)/python" -m pip --disable-pip-version-check --quiet
export PATH := $(BIN):$(PATH)
# Python compiles a module at its first import, which is far less work than all of a framework.
INSTALL := install --no-compile
unexport PYTHONDONTWRITEBYTECODE
# Each worker loads a framework and whole models, so memory limits their number.
PYTEST := pytest --numprocesses $(JOBS) --maxprocesses 4 --dist worksteal

LIST_C_FILES := find bench examples include src tests tools -name '*.[ch]'
# CMake does not build these, so clang-tidy is told their flags.
LOOSE_C_FILES := $(wildcard bench/*.c examples/*.c examples/*/*.c tests/python/*/*.c tests/stand_in/*.c)
LOOSE_C_FLAGS := -std=gnu11 -Iinclude -D_GNU_SOURCE -DIS_MUSA=0 -DSOURCES=\"\" -DVERSION=1
COMPAT_TARGETS := $(OLDER_TENSORFLOWS:%=test-tensorflow-%)
OLDEST_TARGET := $(firstword $(COMPAT_TARGETS))
# The newest JAX needs Python 3.12.
NEWEST_JAX_TARGET := $(shell $(PYTHON) -c 'import sys; print("test-jax-newest" * (sys.hexversion >= 0x30C0000))')

.PHONY: help install demo demo-training bench gpu-check test test-quick test-full test-c test-threads test-python test-jax test-torch lint format wheel
.PHONY: bench-optimizer fuzz environments test-jax-newest $(COMPAT_TARGETS)
.DELETE_ON_ERROR:
.NOTPARALLEL:
.SECONDARY:

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-17s%s\n", $$1, $$2 }' Makefile

install: wheel .venv/has-tensorflow ## Build Tegula and install it, with TensorFlow, into .venv.
	$(PIP) install --no-deps --force-reinstall build/wheel/*.whl

demo: install .venv/has/requirements/demo.txt ## Classify a photograph without and with Tegula.
	python examples/demo.py

demo-training: install .venv/has/requirements/demo.txt ## Train a convnet on handwritten digits.
	python examples/train_digits.py

bench: install ## Measure Tegula and its peers. Takes ARGS.
	python -m bench $(ARGS)

bench-optimizer: .venv/has/requirements/build.txt ## Time the optimizer on graphs of 5,000 and 50,000 nodes.
	cmake -S . -B build/optimizer -G Ninja -DTEGULA_PYTHON=OFF
	cmake --build build/optimizer --parallel $(JOBS) --target optimizer_bench
	build/optimizer/tests/c/optimizer_bench

gpu-check: build/gpu_bench ## Test and measure each GPU, or DEVICE, with only a C compiler. Takes ARGS.
	build/gpu_bench --conformance $(DEVICE:%=--device %) $(ARGS)

test: OLDER_TESTS := -m compat --ignore tests/python/jax
test: test-c test-threads test-python test-jax test-torch $(OLDEST_TARGET) ## Test C, Python, JAX, PyTorch, and the basics on the oldest TensorFlow.

test-quick: JAX_TESTS := -m compat
test-quick: test-c install test-jax ## Test C, and the basics on the default TensorFlow and JAX.
	python -m $(PYTEST) -m compat $(ARGS)

test-full: export TEGULA_TEST_FULL := 1
test-full: FULL := --full
test-full: OLDER_TESTS := tests/python/tensorflow tests/python/test_both_frameworks.py
test-full: test-c test-threads test-python test-jax test-torch $(NEWEST_JAX_TARGET) $(COMPAT_TARGETS) ## Add the long sweeps, and test every TensorFlow.

test-c: .venv/has/requirements/build.txt ## Test C under ASan and UBSan.
	cmake -S . -B build/sanitize -G Ninja -DTEGULA_SANITIZE=ON -DTEGULA_PYTHON=OFF \
	    -DTEGULA_WERROR=$(WERROR)
	cmake --build build/sanitize --parallel $(JOBS) --target c_tests
	ctest --test-dir build/sanitize --parallel $(JOBS) --output-on-failure

# Without optimization the build takes a fraction of the time.
test-threads: .venv/has/requirements/build.txt ## Test the threaded C under TSan.
	cmake -S . -B build/threads -G Ninja -DTEGULA_PYTHON=OFF -DCMAKE_BUILD_TYPE=None \
	    -DCMAKE_C_FLAGS='-fsanitize=thread -g1'
	cmake --build build/threads --parallel $(JOBS) --target threaded_tests
	TSAN_OPTIONS='halt_on_error=1 atexit_sleep_ms=0' ctest --test-dir build/threads \
	    --build-config threads --tests-regex ^threads_ --parallel $(JOBS) --output-on-failure

fuzz: .venv/has/requirements/build.txt ## Fuzz each of PARSERS for FUZZ_SECONDS. Needs clang and libFuzzer.
	cmake -S . -B build/fuzz -G Ninja -DTEGULA_SANITIZE=ON -DTEGULA_PYTHON=OFF \
	    -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link
	cmake --build build/fuzz --parallel $(JOBS) --target fuzzer
	cd build/fuzz && for parser in $(PARSERS); do \
	    mkdir -p corpus/$$parser && tests/c/fuzzer --$$parser -max_total_time=$(FUZZ_SECONDS) \
	        -timeout=20 -artifact_prefix=$$parser- corpus/$$parser || exit; \
	done

test-python: install .venv/has/requirements/demo.txt .venv/has/requirements/ray.txt ## Test Python on the default TensorFlow. Takes ARGS for pytest.
	python -m $(PYTEST) $(FULL) $(ARGS)

test-jax: wheel build/jax/has-jax ## Test the Pallas back end. Takes ARGS for pytest.
	$(PIP) --python build/jax install --no-deps --force-reinstall build/wheel/*.whl
	build/jax/bin/python -m $(PYTEST) tests/python/jax $(JAX_TESTS) $(FULL) $(ARGS)

test-torch: wheel build/torch/has-torch ## Test the kernel library and Inductor. Takes ARGS for pytest.
	$(PIP) --python build/torch install --no-deps --force-reinstall build/wheel/*.whl
	build/torch/bin/python -m $(PYTEST) tests/python/ops tests/python/torch $(FULL) $(ARGS)

test-jax-newest: wheel build/jax-$(NEWEST_JAX)/has-jax ## The same on the newest JAX. Needs a PYTHON of 3.12 or later.
	$(PIP) --python build/jax-$(NEWEST_JAX) install --no-deps --force-reinstall build/wheel/*.whl
	build/jax-$(NEWEST_JAX)/bin/python -m $(PYTEST) tests/python/jax $(FULL) $(ARGS)

$(COMPAT_TARGETS): test-tensorflow-%: wheel build/tensorflow-%/has-tensorflow
	$(PIP) --python build/tensorflow-$* install --no-deps --force-reinstall build/wheel/*.whl
	build/tensorflow-$*/bin/python -m $(PYTEST) $(OLDER_TESTS) $(ARGS)

lint: .venv/has/requirements/build.txt .venv/has/requirements/lint.txt ## Check style and layers.
	$(LIST_C_FILES) | xargs clang-format --dry-run --Werror
	python tools/check_sources.py
	ruff format --check
	ruff check
	mypy
	cmake -S . -B build/lint -G Ninja
	find bench/gpu bench/optimizer src tests/c tools -name '*.c' | xargs -n 4 -P $(JOBS) clang-tidy -p build/lint --quiet
	clang-tidy --quiet $(LOOSE_C_FILES) -- $(LOOSE_C_FLAGS)

format: .venv/has/requirements/lint.txt ## Format the C and Python sources.
	$(LIST_C_FILES) | xargs clang-format -i
	ruff check --select I --fix
	ruff format

# One wheel serves every version of TensorFlow and JAX.
wheel: .venv/has/requirements/build.txt
	rm -rf build/wheel
	$(PIP) wheel . --no-deps --no-build-isolation --wheel-dir build/wheel \
	    -C build-dir=build/release -C cmake.define.TEGULA_WERROR=$(WERROR)

# A machine with a GPU may have no network, so this uses neither pip nor CMake.
GPU_BENCH_FILES := $(shell find bench/gpu include src -name '*.[ch]' | grep -Ev '^src/(python|tensorflow|xla)/')
build/gpu_bench: $(GPU_BENCH_FILES)
	@mkdir -p $(@D) && echo "Compiling $@"
	@$(CC) -std=gnu11 -O2 -ffp-contract=off -Iinclude -Isrc -D_GNU_SOURCE -DTG_VERIFY_PASSES=0 \
	    -DBENCH_SOURCE_DIR='"$(CURDIR)/bench/gpu"' $(filter %.c,$^) -o $@ -pthread -ldl -lm

# What `test` installs, for those who want it done early.
environments: .venv/has-tensorflow .venv/has/requirements/demo.txt .venv/has/requirements/ray.txt \
    build/jax/has-jax build/torch/has-torch \
    $(OLDEST_TARGET:test-%=build/%/has-tensorflow)

# Each file below records that something has been installed.

.venv/has-pip:
	$(PYTHON) -m venv .venv
	$(PIP) install 'pip>=23.1'
	touch $@

.venv/has/%: % | .venv/has-pip
	$(PIP) $(INSTALL) --requirement $<
	mkdir -p $(@D) && touch $@

.venv/has-tensorflow: requirements/test.txt | .venv/has-pip
	$(PIP) $(INSTALL) --requirement $< 'tensorflow-cpu==$(TENSORFLOW).*'
	touch $@

build/jax/has-jax: requirements/test.txt requirements/jax.txt | .venv/has-pip
	$(PYTHON) -m venv --without-pip $(@D)
	$(PIP) --python $(@D) $(INSTALL) $(^:%=--requirement %)
	touch $@

build/torch/has-torch: requirements/test.txt requirements/jax.txt requirements/torch.txt | .venv/has-pip
	$(PYTHON) -m venv --without-pip $(@D)
	$(PIP) --python $(@D) $(INSTALL) $(^:%=--requirement %)
	touch $@

build/jax-%/has-jax: requirements/test.txt | .venv/has-pip
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(PIP) --python $(@D) $(INSTALL) --requirement $< absl-py flatbuffers 'jax==$*'
	touch $@

# The tensorflow-cpu of 2.19 lacks functions that device mode needs.
PACKAGE := tensorflow-cpu
build/tensorflow-2.19/has-tensorflow: PACKAGE := tensorflow

# One environment has both frameworks, as some users' do.
build/tensorflow-2.21/has-tensorflow: requirements/jax.txt

build/tensorflow-%/has-tensorflow: requirements/test.txt | .venv/has-pip
	$(PYTHON) -m venv --without-pip $(@D)
	$(PIP) --python $(@D) $(INSTALL) $(^:%=--requirement %) '$(PACKAGE)==$*.*'
	touch $@

# NVIDIA's own wheels stand in for its toolkit.
build/cuda/has-nvrtc: requirements/cuda.txt | .venv/has-pip
	rm -rf $(@D)
	$(PIP) install --no-deps --target $(@D) --requirement $<
	touch $@
