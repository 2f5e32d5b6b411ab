# Each target installs what it needs into one virtual environment, and shares the build with the others.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
export PYTHONPATH := $(CURDIR)
export PATH := $(BIN):$(PATH)
# pip compiles nothing, so Python must keep the bytecode of the few modules that get imported.
unexport PYTHONDONTWRITEBYTECODE

CYTHON_SOURCES := $(shell find pdkit -name '*.pyx' -o -name '*.pxd')
C_SOURCES := $(shell find pdkit tests -name '*.[ch]')
COMPILED_MODULES := $(subst /,.,$(basename $(filter %.pyx,$(CYTHON_SOURCES))))
KERNELS := pdkit/_native/kernels

.PHONY: build demo test test-peers test-all test-lowest lint sanitize cross dist bench clean
.NOTPARALLEL:

build: $(VENV)/has-build
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/python examples/quickstart.py

test: build $(VENV)/has-test
	$(BIN)/pytest -q

test-peers: build $(VENV)/has-peers
	$(BIN)/pytest -q -m peers

test-all: test test-peers

# A copy of the sources, built and tested with the lowest versions that pyproject.toml allows. Old releases of PyTorch
# are CUDA builds of several gigabytes, and need their own Triton, so ours comes last.
LOWEST ?= build/lowest
LOWEST_PYTHON := $(abspath $(LOWEST))/venv/bin/python
test-lowest: export PYTHONPATH := $(abspath $(LOWEST))/source
test-lowest: export PATH := $(abspath $(LOWEST))/venv/bin:$(PATH)
test-lowest:
	rm -rf $(LOWEST)/source && mkdir -p $(LOWEST)/source
	git ls-files -z | xargs -0 cp --parents -t $(LOWEST)/source
	test -x $(LOWEST_PYTHON) || $(PYTHON) -m venv $(LOWEST)/venv
	$(LOWEST_PYTHON) -m tests.lowest >$(LOWEST)/requirements.txt
	$(LOWEST_PYTHON) -m pip install --quiet $$(grep -v ^triton $(LOWEST)/requirements.txt)
	cd $(LOWEST)/source && python setup.py --quiet build_ext --inplace && pytest -q
	cd $(LOWEST)/source && pytest -q -m peers tests/arrays tests/interop
	$(LOWEST_PYTHON) -m pip install --quiet --no-deps $$(grep ^triton $(LOWEST)/requirements.txt)
	cd $(LOWEST)/source && pytest -q -m peers tests/gpu

# mypy reads the types of PyTorch and Dask.
lint: build $(VENV)/has-lint $(VENV)/has-peers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(CYTHON_SOURCES)
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/mypy
	$(BIN)/stubtest $(COMPILED_MODULES)

# Needs GCC.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED := build/sanitize/lib
sanitize: $(VENV)/has-build $(VENV)/has-test
	PDKIT_CFLAGS='-O1 -g1 $(SANITIZERS)' LDFLAGS='$(SANITIZERS)' \
	    $(BIN)/python setup.py --quiet build --build-base build/sanitize --build-lib $(SANITIZED)
	rm -rf $(SANITIZED)/tests && cp -r tests pyproject.toml $(SANITIZED)
	cd $(SANITIZED) && PYTHONPATH=. PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	    LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	    $(BIN)/pytest -q --capture=sys tests/cpu tests/native tests/test_fuzz.py \
	    $(addprefix tests/test_,broadcast.py rnn.py scales.py) tests/primitives/matmul tests/primitives/test_*.py

# Looks for spills in every build, and runs those that this CPU may lack. Needs an x86-64 host with
# aarch64-linux-gnu-gcc and qemu-user.
# NumPy's own AVX2 loops crash or go wrong in QEMU 7, so the references run without them.
cross: build $(VENV)/has-test build/cross/driver
	$(BIN)/python -m tests.native.spills objdump build/temp*/kernels_*.o
	$(BIN)/python -m tests.native.spills aarch64-linux-gnu-objdump build/cross/kernels_*.o
	qemu-aarch64 -cpu max build/cross/driver neon_dot
	qemu-aarch64 -cpu cortex-a53 build/cross/driver neon
	NPY_DISABLE_CPU_FEATURES=X86_V3 qemu-x86_64 -cpu Haswell-v4,check=off $(BIN)/python -m tests.emulated avx2
	OPENBLAS_CORETYPE=Nehalem qemu-x86_64 -cpu Nehalem,check=off $(BIN)/python -m tests.emulated generic

# The driver checks the shared kernels. The families are compiled and linked with it, as setup.py would for AArch64.
CROSS_CC := aarch64-linux-gnu-gcc @$(KERNELS)/flags.txt -I$(KERNELS)
FAMILIES := $(basename $(notdir $(wildcard $(KERNELS)/families/*.c)))
build/cross/kernels.o: $(shell find $(KERNELS) -type f)
	rm -rf $(@D) && mkdir -p $(@D)
	awk -v families='$(FAMILIES)' ' \
	    function build(folder, name) { printf "X(%s,%s,%s) ", name, $$2, each[n] >"$(@D)/linked.txt"; print $$4, "-DISA=" $$2, "-DARITHMETIC=" each[n], folder name ".c", \
	        "-o $(@D)/" name "_" $$2 "_" each[n] ".o" } \
	    $$1 == "any" || $$1 == "aarch64" { for (n = split($$3, each, ","); n; n--) { build("$(KERNELS)/", "kernels"); \
	        if (each[n] ~ /^f/) for (f = split(families, family); f; f--) build("$(KERNELS)/families/", family[f]) } }' \
	    $(KERNELS)/builds.txt | xargs -L1 -P$$(nproc) $(CROSS_CC) -c
	aarch64-linux-gnu-ld -r $(@D)/*.o -o $@

build/cross/driver: tests/native/driver.c build/cross/kernels.o
	$(CROSS_CC) -O1 -Wall -static -DLINKED_BUILDS="$$(cat $(@D)/linked.txt)" $(KERNELS)/table.c $(KERNELS)/family.c $^ -lm -o $@

# The wheel is built from the sdist, so this tries both.
dist: $(VENV)/has-dist
	rm -rf dist && $(BIN)/pyproject-build
	$(PYTHON) -m venv --clear build/installed
	build/installed/bin/python -I -m pip install --quiet dist/*.whl
	build/installed/bin/python -I examples/quickstart.py
	PYTHONPATH= build/installed/bin/pdkit info

bench: build $(VENV)/has-peers
	$(BIN)/python -m benchmarks all

clean:
	rm -rf build dist *.egg-info .hypothesis .*_cache
	find pdkit -name '*.so' -delete

$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	touch $@

# A dependency group of pyproject.toml.
$(VENV)/has-%: pyproject.toml $(VENV)/has-pip
	$(INSTALL) --group $*
	touch $@

# Triton comes last and alone, because a CUDA build of PyTorch asks for an older one.
$(VENV)/has-peers: pyproject.toml $(VENV)/has-test
	$(INSTALL) --group peers $$($(BIN)/python -c "import tomllib; \
	    print(*sum(tomllib.load(open('$<', 'rb'))['project']['optional-dependencies'].values(), []))")
	$(INSTALL) --group triton
	touch $@
