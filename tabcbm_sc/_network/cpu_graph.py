"""Run a function of nested arrays as a TensorFlow graph on the CPU.

It has sessions of its own, since only those can choose their threads without setting the whole process's.
"""

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

# It costs less for small operations than the default does, and adds gradients up in a fixed order.
_EXECUTOR = "SINGLE_THREADED_EXECUTOR"
_CALLING_THREAD = -1
_ALL_CORES = 0


class CpuGraph:
    """It is traced at the first call, for arrays of any size."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._lock = threading.Lock()
        self._graph = tf.Graph()
        self._inputs: list[tf.Tensor] = []
        self._outputs: Any = None
        self._sessions: dict[bool, tf.compat.v1.Session] = {}

    def __call__(self, *arguments: object, is_small: bool) -> Any:
        """Small operations stay on the calling thread, since waking another takes longer than they do."""
        with self._lock:
            if self._outputs is None:
                self._trace(arguments)
            if is_small not in self._sessions:
                self._sessions[is_small] = tf.compat.v1.Session(graph=self._graph, config=_settings(is_small))
        values = dict(zip(self._inputs, tf.nest.flatten(arguments), strict=True))
        return self._sessions[is_small].run(self._outputs, values)

    def _trace(self, arguments: tuple[object, ...]) -> None:
        with self._graph.as_default(), tf.experimental.function_executor_type(_EXECUTOR):
            arrays = tf.nest.flatten(arguments)
            self._inputs = [tf.compat.v1.placeholder(one.dtype, [None] * one.ndim) for one in arrays]
            self._outputs = self._function(*tf.nest.pack_sequence_as(arguments, self._inputs))


def _settings(is_small: bool) -> tf.compat.v1.ConfigProto:
    settings = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=1 if is_small else _ALL_CORES,
        inter_op_parallelism_threads=_CALLING_THREAD,
    )
    settings.experimental.executor_type = _EXECUTOR
    # This pass folds transposes into products. The others take longer than they save.
    rewriting = settings.graph_options.rewrite_options
    rewriting.optimizers.append("arithmetic")
    rewriting.meta_optimizer_iterations = rewriting.ONE
    return settings
