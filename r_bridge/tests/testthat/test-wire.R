test_that("every kind of column keeps its values and its NA", {
  table <- data.frame(
    whole = c(1L, NA, -3L), flag = c(TRUE, NA, FALSE), real = c(0.1, NA, Inf),
    text = c("\u00e9 / \"x\"", NA, "NA"), level = factor(c("b", NA, "NA"), c("b", "unused", "NA")),
    row.names = c("a", "\u03b2", "=c")
  )
  expect_identical(decode(through_python(encode(table))), table)
})

test_that("a missing number is sent as a quiet NaN", {
  expect_identical(encode_column(c(1.5, NA))$bytes, encode_column(c(1.5, NaN))$bytes)
})

test_that("a sparse matrix is sent as its non-zeros", {
  values <- Matrix::sparseMatrix(c(1, 50000), c(2, 40000), x = c(3, 7))
  expect_lt(object.size(encode_values(values)), 2e5)
  expect_identical(decode(through_python(encode_values(values))), values)
})

test_that("a stored fit returns from Python as it went", {
  stored <- tabcbm_result(matrix_fitted())$python
  expect_identical(through_python(stored), stored)
})

test_that("integers beyond 32 bits are read", {
  bytes <- as.raw(c(0, 0, 0, 0, 1, 0, 0, 0, 254, rep(255, 7)))
  expect_identical(read_numbers(bytes, "i", 8), c(2^32, -2))
})
