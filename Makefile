PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup run test test-slow lint docs

setup: .venv/.installed

run: setup
	$(BIN)/specdiff run $(ARGS)

test: setup
	$(BIN)/pytest -n 2 --dist loadgroup -m 'not slow and not nightly' $(ARGS)

test-slow: setup
	$(BIN)/pytest -n 2 --dist loadgroup -m 'slow and not nightly' $(ARGS)

docs: setup
	$(BIN)/python docs/generate.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python .ci/no_patching.py cases ci harness reference reports
	@# mypy cannot follow setuptools' package-dir, so it gets a tree of links.
	mkdir -p build/typing/specdiff
	for package in cases ci harness reference reports; do \
		ln -sfn ../../../$$package build/typing/specdiff/$$package; done
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@if command -v actionlint >/dev/null; then actionlint; else echo "no actionlint: workflows not checked"; fi

# Where $(PYTHON) has SGLang's kernels, .venv sees its packages and keeps their versions.
# Elsewhere it gets the versions that specdiff is tested with.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	if $(PYTHON) -c 'import importlib.util as u; exit(not u.find_spec("sgl_kernel"))'; then \
		$(PYTHON) -c 'import site; [print(f"import site; site.addsitedir({d!r})") for d in site.getsitepackages()]' \
			> "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/sglang-stack.pth" && \
		$(BIN)/pip install --quiet -e '.[dev]'; \
	else \
		$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'; \
	fi
	touch $@
