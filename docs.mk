# The manual and the Python vignettes. TABCBM_DATA names the folder of real data: see vignettes/run.py.

.PHONY: docs vignettes check-vignettes overview

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fresh-env -W -d docs/_build/doctrees docs docs/_build/html

vignettes: $(VENV)/.docs
	$(BIN)/python vignettes/run.py --store

check-vignettes: $(VENV)/.docs
	$(BIN)/python vignettes/run.py

overview: $(VENV)/.package
	$(BIN)/python docs/figures/overview.py
