# The R package and the Splatter backend. `.ci/install-system` installs the R that most of these need.

# Later releases install beside Debian 12's R 4.2, but cannot load it.
RPY2 ?= rpy2==3.5.17
MAMBA ?= micromamba
R_WORK ?= $(abspath $(VENV))/r
CONDA_R := $(R_WORK)/conda
R_SOURCES := $(shell find r_bridge -type f -not -name '*.pyc')
R_TARBALL := $(R_WORK)/tabcbm_$(shell sed -n 's/^Version: //p' r_bridge/DESCRIPTION).tar.gz
R_ENV := RETICULATE_PYTHON="$(abspath $(BIN))/python" TABCBM_STAND_IN="$(abspath tests/splatter_stand_in)" \
	TABCBM_DATA="$(abspath $(TABCBM_DATA))"
R_INSTALLED := $(R_ENV) R_LIBS="$(R_WORK)/library"

.PHONY: rpy2 test-rpy2 check-r lint-r test-r-conda vignette-r bench-r

rpy2: $(VENV)/.rpy2

test-rpy2: $(VENV)/.rpy2
	TABCBM_REQUIRE_TOOLS=1 $(BIN)/pytest tests/test_splatter.py

# An empty local repository stands in for CRAN, whose index the check would fetch.
check-r: lint-r $(VENV)/.rpy2
	mkdir -p $(R_WORK)/cran/src/contrib && touch $(R_WORK)/cran/src/contrib/PACKAGES
	echo 'options(repos = c(CRAN = "file://$(R_WORK)/cran"))' > $(R_WORK)/Rprofile
	$(R_ENV) TABCBM_REQUIRE_TOOLS=1 R_PROFILE_USER=$(R_WORK)/Rprofile _R_CHECK_TESTS_NLINES_=0 \
		R CMD check --no-manual --output=$(R_WORK) $(R_TARBALL)
	! grep -E '^Status:.*(WARNING|ERROR)' $(R_WORK)/tabcbm.Rcheck/00check.log

# Also fails if the help pages are older than the comments that they are made from.
lint-r: $(R_WORK)/library/tabcbm/DESCRIPTION
	$(R_INSTALLED) Rscript -e 'lints <- lintr::lint_package("r_bridge"); print(lints); quit(status = length(lints) > 0)'
	rm -rf $(R_WORK)/documented && cp -r r_bridge $(R_WORK)/documented
	Rscript -e 'roxygen2::roxygenise("$(R_WORK)/documented")'
	diff -r -x DESCRIPTION r_bridge $(R_WORK)/documented

test-r-conda: $(CONDA_R)/bin/Rscript $(VENV)/.dev
	$(CONDA_R)/bin/R CMD INSTALL r_bridge
	$(CONDA_R)/bin/Rscript -e 'stopifnot(packageVersion("Seurat") >= "5")'
	rm -rf $(R_WORK)/tests && cp -r r_bridge/tests $(R_WORK)/tests
	cd $(R_WORK)/tests && $(R_ENV) TABCBM_REQUIRE_TOOLS=1 TABCBM_R_LACKS=SingleCellExperiment \
		$(CONDA_R)/bin/Rscript testthat.R

# R draws first here, and would load the system's expat and OpenSSL before Python could load its own.
vignette-r: export R_LD_LIBRARY_PATH = $(shell $(BIN)/python -c 'import sys; print(sys.base_prefix)')/lib:$(shell R RHOME)/lib
vignette-r: $(R_WORK)/library/tabcbm/DESCRIPTION $(VENV)/.dev
	cd vignettes && $(R_INSTALLED) Rscript -e 'knitr::knit("06_r.Rmd", quiet = TRUE)'

bench-r: $(R_WORK)/library/tabcbm/DESCRIPTION $(VENV)/.dev
	$(R_INSTALLED) $(BIN)/python -m benchmarks.r_interface

$(VENV)/.rpy2: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet "$(RPY2)"
	touch $@

$(R_TARBALL): $(R_SOURCES)
	mkdir -p $(R_WORK) && cd $(R_WORK) && R CMD build "$(CURDIR)/r_bridge"

$(R_WORK)/library/tabcbm/DESCRIPTION: $(R_TARBALL)
	mkdir -p $(R_WORK)/library && R CMD INSTALL --library=$(R_WORK)/library $<

$(CONDA_R)/bin/Rscript:
	$(MAMBA) create --yes --quiet --prefix $(CONDA_R) --override-channels --channel conda-forge \
		r-base r-reticulate "r-seurat>=5" r-testthat r-withr
