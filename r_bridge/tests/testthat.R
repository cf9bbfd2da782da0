library(testthat)
library(tabcbm)

test_check("tabcbm")
