"""Load and run TensorFlow Probability quietly."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from .._network.backend import claim, device, load_keras, muted_stderr

load_keras()  # sets how much TensorFlow prints
with muted_stderr(), warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # its version check uses distutils
    import tensorflow as tf
    import tensorflow_probability as tfp

    mcmc = tfp.mcmc


@contextmanager
def sampling() -> Iterator[None]:
    """Start the device, and hold back TensorFlow's remarks on retracing and on a cast in TFP's own ESS."""

    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    claim("tensorflow")  # whichever backend Keras has
    # The sampler's own operations are too small to be worth handing to other threads.
    executor = "SINGLE_THREADED_EXECUTOR" if device() == "CPU" else ""
    tf.get_logger().addFilter(is_error)
    try:
        with tf.experimental.function_executor_type(executor):
            yield
    finally:
        tf.get_logger().removeFilter(is_error)
