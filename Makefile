PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install onboard lint test demo

install: $(INSTALLED)

# mmcv-lite brings OpenCV's GUI build, which needs libGL. The headless one is laid over it.
$(INSTALLED): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[dev,detector,onnx,sources,video]'
	$(BIN)/pip install -c constraints.txt --force-reinstall --no-deps opencv-python-headless
	touch $@

# What `gfpp run` needs with an ONNX model, and no more. It has no torch.
onboard:
	$(PYTHON) -m venv .venv-onboard
	.venv-onboard/bin/pip install -c constraints.txt -r requirements-onboard.txt
	.venv-onboard/bin/pip install --no-deps --force-reinstall .

# mypy and import-linter do not follow package-dir, so they read the package as it installs.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint
	cp -rp projects/gaussianfusion build/lint/
	cp -rp data_converters build/lint/gaussianfusion/converters
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache gaussianfusion
	cd build/lint && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

DEMO := work_dirs/demo
DEMO_CONFIG := small/gfpp_bearing

demo: $(INSTALLED)
	$(BIN)/gfpp simulate $(DEMO)/raw --frames 300 --sequence-frames 4 --sensors radar
	$(BIN)/gfpp convert pohang $(DEMO)/raw --out $(DEMO)/infos
	$(BIN)/gfpp train $(DEMO_CONFIG) --data $(DEMO)/infos --work-dir $(DEMO) --epochs 20
	$(BIN)/gfpp test $(DEMO)/best.pth --data $(DEMO)/infos --split test > /dev/null
	$(BIN)/gfpp simulate $(DEMO)/voyage --seed 1 --frames 40 --sequence-frames 40 --sensors radar \
		--boats-all-round 8 --ais 0.5
	@echo "To watch this model track, run this and open http://127.0.0.1:8080/"
	@echo "  $(BIN)/gfpp run $(DEMO)/voyage/sim0000 $(DEMO)/best.pth --web 8080"
