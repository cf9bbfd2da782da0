"""Load Keras quietly, set up its device and compile for it. No other module of a fit imports a backend."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from .._core.forks import avoid_inherited_openmp, has_native_thread, is_fork
from .._core.log import warn
from .._core.namespace import Tensor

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


if "tensorflow" not in sys.modules:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with muted_stderr():
    import keras

ops = keras.ops


def device() -> str:
    """Start the backend and name what it computes on, such as ``"CPU"`` or ``"GPU (NVIDIA H100)"``."""
    claim(keras.backend.backend())
    return _started_device()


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
        card = _jax_card() if keras.backend.backend() == "jax" else _tensorflow_card()
    return "CPU" if card is None else f"GPU ({card})"


def warn_if_card_unused() -> None:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}
    if device() == "CPU" and not hidden and (card := _installed_card()):
        warn(
            f"Training on the CPU, because {keras.backend.backend()} cannot use the {card} in this machine. "
            'Install the CUDA libraries with `pip install ".[gpu]"` in the tabcbm_sc checkout, or set '
            "CUDA_VISIBLE_DEVICES=-1 if you want the CPU."
        )


def with_gradient[Nested, Extra](
    function: Callable[[Nested], tuple[Tensor, Extra]], at: Nested
) -> tuple[Nested, Extra]:
    """Differentiate the first result of a function; return the gradient and the second result."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.grad(function, has_aux=True)(at)
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(at)
        loss, extra = function(at)
    return tape.gradient(loss, at, unconnected_gradients="zero"), extra


def compiled[Nested](function: Callable[..., Nested]) -> Callable[..., Nested]:
    """Compile a function of nested tensors. On TensorFlow, one trace serves inputs of any size."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    import tensorflow as tf

    on_cpu = device() == "CPU"
    traced: list[Callable[..., Nested]] = []

    def run(*arguments: object) -> Nested:
        # On a CPU, XLA takes longer to compile than it saves. Running one operation at a time
        # costs less for small ones, and adds gradients up in a fixed order.
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR" if on_cpu else ""):
            if not traced:
                ranks = tf.nest.map_structure(lambda x: tf.TensorSpec([None] * x.ndim, x.dtype), arguments)
                graph = tf.function(function, ranks, autograph=False, jit_compile=not on_cpu)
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
