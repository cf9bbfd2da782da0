"""Load Keras quietly, set up its device and compile for it. No other module of a fit imports a backend."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache
from types import ModuleType

import numpy as np

from .._core.dense import aligned
from .._core.forks import avoid_inherited_openmp, has_native_thread, is_fork
from .._core.log import warn
from .._core.namespace import Namespace, Tensor

_STDERR = 2  # its file descriptor
_CARD_QUERY_SECONDS = 5
# The process in which this package first used each runtime.
_claimed_by: dict[str, int] = {}


@contextmanager
def muted_stderr() -> Iterator[None]:
    """Hold back what native code prints, unless the block fails.

    TensorFlow prints its first lines before it reads its log level.
    """
    with tempfile.TemporaryFile() as held:
        original = os.dup(_STDERR)
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            os.dup2(original, _STDERR)
            os.close(original)


@cache
def load_keras() -> ModuleType:
    """This takes seconds, so nothing imports Keras before it is needed."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise all sessions share the threads that the first one asked for.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "true")
    with muted_stderr():
        import keras
    return keras


def while_loading[Output](read: Callable[[], Output]) -> Output:
    """Read a file while Keras loads. ``read`` must import nothing, since two imports can deadlock."""
    if "keras" in sys.modules:
        return read()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(copy_context().run, read)
        load_keras()
        return reading.result()


def _name() -> str:
    return load_keras().backend.backend()


class _Ops:
    """``keras.ops``, but for two that TensorFlow has in a better form."""

    def __getattr__(self, name: str) -> Tensor:
        return getattr(load_keras().ops, name)

    def take(self, values: Tensor, positions: Tensor, axis: int) -> Tensor:
        """Keras's own first mends negative positions, which takes five more operations."""
        gather = load_keras().ops.take if _name() == "jax" else sys.modules["tensorflow"].gather
        return gather(values, positions, axis=axis)

    def vectorized_map[Nested](self, function: Callable[..., Nested], elements: object) -> Nested:
        """Under XLA, AutoGraph would rewrite the source of all that the function calls."""
        if _name() == "tensorflow":
            function = sys.modules["tensorflow"].autograph.experimental.do_not_convert(function)
        return load_keras().ops.vectorized_map(function, elements)


ops: Namespace = _Ops()


def map_leaves(function: Callable[..., Tensor], *nested: object) -> Tensor:
    return load_keras().tree.map_structure(function, *nested)


def device() -> str:
    """Start the backend and name what it computes on, such as ``"CPU"`` or ``"GPU (NVIDIA H100)"``."""
    claim(_name())
    return _started_device()


def is_card() -> bool:
    return device() != "CPU"


def claim(runtime: str) -> None:
    """Call before training on ``"tensorflow"`` or ``"jax"``, which a fork can neither use nor restart."""
    if runtime not in _claimed_by and not (is_fork() and _runs_without_threads(runtime)):
        _claimed_by[runtime] = os.getpid()
    if _claimed_by.get(runtime) != os.getpid():
        raise RuntimeError(
            f"This process is a fork of one that had started {runtime}, so training here would hang. "
            'Start the workers with `multiprocessing.get_context("spawn")`, or fit in the parent. '
            "Predicting works in a fork."
        )
    avoid_inherited_openmp()


def _runs_without_threads(runtime: str) -> bool:
    """Whether other code started the runtime, and not in this process. Neither has a public way to ask."""
    if runtime == "jax":
        from jax._src.xla_bridge import backends_are_initialized

        return backends_are_initialized() and not has_native_thread(b"tf_XLAEigen")
    from tensorflow.python.eager.context import context_safe

    is_started = getattr(context_safe(), "_initialized", False)
    return is_started and not has_native_thread(b"tf_graph_runner")


@cache
def _started_device() -> str:
    with muted_stderr():
        card = _jax_card() if _name() == "jax" else _tensorflow_card()
    return "CPU" if card is None else f"GPU ({card})"


def warn_if_card_unused() -> None:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}
    if not is_card() and not hidden and (card := _installed_card()):
        warn(
            f"Training on the CPU, because {_name()} cannot use the {card} in this machine. "
            f"{_way_to_the_card()}, or set CUDA_VISIBLE_DEVICES=-1 if you want the CPU."
        )


def _way_to_the_card() -> str:
    if sys.platform != "linux":
        return "Neither TensorFlow nor JAX supports it outside Linux. On Windows, run the fit in WSL 2"
    if _name() == "jax":
        return 'Install the CUDA libraries with `pip install "jax[cuda12]"`'
    return 'Install the CUDA libraries with `pip install ".[gpu]"` in the tabcbm_sc checkout'


def on_device[Nested](nested: Nested) -> Nested:
    """As tensors, with single precision for real numbers."""
    return map_leaves(_as_tensor, nested)


def _as_tensor(values: np.ndarray | float) -> Tensor:
    array = np.asarray(values)
    if array.dtype.kind == "f":
        array = array.astype(np.float32, copy=False)
    if not _is_cpu_graph():
        return ops.convert_to_tensor(array)
    return aligned(array) if array.ndim == 2 and array.dtype == np.float32 else array


def _is_cpu_graph() -> bool:
    """On a CPU, XLA takes longer to compile than it saves."""
    return _name() == "tensorflow" and not is_card()


def with_gradient[Nested, Extra](
    function: Callable[[Nested], tuple[Tensor, Extra]], at: Nested
) -> tuple[Nested, Extra]:
    """Differentiate the first result of a function; return the gradient and the second result."""
    if _name() == "jax":
        import jax

        return jax.grad(function, has_aux=True)(at)
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(at)
        loss, extra = function(at)
    return tape.gradient(loss, at, unconnected_gradients="zero"), extra


def compiled[Nested](function: Callable[..., Nested], *, any_size: bool) -> Callable[..., Nested]:
    """Compile a function of nested tensors. With ``any_size``, TensorFlow traces it once for all sizes.

    A call may say whether its work ``is_small``, by which a CPU chooses its threads.
    """
    if _is_cpu_graph():
        from .cpu_graph import CpuGraph

        return CpuGraph(function)
    program = sys.modules["jax"].jit(function) if _name() == "jax" else _through_xla(function, any_size)
    return lambda *arguments, is_small=False: program(*arguments)


def _through_xla[Nested](function: Callable[..., Nested], any_size: bool) -> Callable[..., Nested]:
    import tensorflow as tf

    traced: list[Callable[..., Nested]] = []

    def run(*arguments: object) -> Nested:
        if not traced:
            signature = tf.nest.map_structure(
                lambda x: tf.TensorSpec([None] * x.ndim if any_size else x.shape, x.dtype), arguments
            )
            graph = tf.function(function, signature, autograph=False, jit_compile=True)
            # Called as it is, it would take new graphs for retracing, and print a warning.
            traced.append(graph.get_concrete_function())
        return traced[0](*arguments)

    return run


def _jax_card() -> str | None:
    import jax

    first = jax.devices()[0]
    return None if first.platform == "cpu" else first.device_kind


def _tensorflow_card() -> str | None:
    import tensorflow as tf

    cards = tf.config.get_visible_devices("GPU")
    # TensorFlow would reserve the whole card. It refuses this once the user has started it.
    with suppress(RuntimeError, ValueError):
        for card in cards:
            tf.config.experimental.set_memory_growth(card, True)
    tf.constant(0)  # starts the runtime while stderr is muted
    if not cards:
        from .cpu_graph import CpuGraph

        CpuGraph(tf.identity)(np.zeros(1), is_small=True)  # the first session prints too
        return None
    return tf.config.experimental.get_device_details(cards[0]).get("device_name", "unnamed")


def _installed_card() -> str | None:
    tool = shutil.which("nvidia-smi")
    if tool is None:
        return None
    with suppress(OSError, subprocess.SubprocessError):
        query = [tool, "--query-gpu=name", "--format=csv,noheader"]
        names = subprocess.run(
            query, capture_output=True, text=True, timeout=_CARD_QUERY_SECONDS, check=True
        ).stdout
        return names.partition("\n")[0].strip() or None
    return None
