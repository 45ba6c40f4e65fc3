PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Of TensorFlow's thousands of modules, only those in use are compiled, on their first import.
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: check demo test oldest lint notebooks bench leaderboard

$(VENV)/.core: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

# The releases that the tests and the figures were run with. The tests set flags of XLA, which change between them.
$(VENV)/.backends: $(VENV)/.core
	$(INSTALL) jax==0.10.2 torch==2.13.0 --editable ".[jax,torch]"
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --editable ".[excel,plot,onnx,spark,dev]"
	touch $@

# For the test that scores an ONNX file from Node. Its install script would only fetch libraries for a GPU.
$(VENV)/.node: $(VENV)/.core
	if command -v npm >/dev/null; then npm install --silent --ignore-scripts --prefix $(VENV)/node onnxruntime-node && touch $@; fi

# With DATA=file LABEL=column it trains on that file; ARGS passes further flags to `keras-ctr train`.
demo: $(VENV)/.core
ifdef DATA
	$(BIN)/keras-ctr train "$(DATA)" $(if $(LABEL),--label "$(LABEL)") --out out/demo $(ARGS)
else
	$(BIN)/keras-ctr demo --out out/demo
endif

# Each worker has one core, where TensorFlow's threads would only wait for each other.
test check oldest: export TF_NUM_INTRAOP_THREADS := 1
test check oldest: export OMP_NUM_THREADS := 1
# The tests' programs are short, so XLA and Java would spend longer on optimising them than on running them.
test check oldest: export XLA_FLAGS := --xla_backend_optimization_level=0
test check oldest: export JAVA_TOOL_OPTIONS := -XX:TieredStopAtLevel=1

test: $(VENV)/.dev $(VENV)/.backends $(VENV)/.node
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

check: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow" $(ARGS)

oldest:
	$(PYTHON) -m venv --clear out/oldest
	$(PYTHON) tests/lower_bounds.py > out/oldest/bounds.txt
	out/oldest/bin/pip install --quiet --no-compile --constraint out/oldest/bounds.txt --editable ".[excel,plot,onnx,spark,dev]"
	out/oldest/bin/pytest --numprocesses 2 --dist worksteal -m "not slow" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(VENV)/.dev
	KERAS_CTR_DATA="$(abspath $(or $(KERAS_CTR_DATA),../shared/data))" $(BIN)/python notebooks/run.py

bench: $(VENV)/.backends
	$(BIN)/python benchmarks/speed.py $(ARGS)

leaderboard: $(VENV)/.core
	$(BIN)/python benchmarks/leaderboard.py $(ARGS)
