"""ONNX Runtime's settings. Few of them mean anything here, and the rest are accepted so that programs run unchanged."""

import enum
from typing import Any

from pdkit.errors import InvalidArgument

_PICKLE_VERSION = 1
PROVIDER = "CPUExecutionProvider"
# ONNX Runtime's key for where a model that is given in memory keeps its external data.
EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"


class GraphOptimizationLevel(enum.IntEnum):
    """``ORT_DISABLE_ALL`` turns the rewrites off. Every other level turns them all on.

    Examples
    --------
    >>> import pdkit.interop.onnx as onnxruntime
    >>> options = onnxruntime.SessionOptions()
    >>> options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    """

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Either way, steps run one after another, each on all threads.

    Examples
    --------
    >>> import pdkit.interop.onnx as onnxruntime
    >>> onnxruntime.SessionOptions().execution_mode is onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    True
    """

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class _Settings:
    """Pickles its attributes, with a version."""

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, "settings": vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise InvalidArgument("these options were pickled by a later release of pdkit")
        vars(self).update(state["settings"])


class SessionOptions(_Settings):
    """Settings that a session reads when it is made. Any attribute but the two below may be set, and does nothing.

    Attributes
    ----------
    intra_op_num_threads : int
        The most threads that one run uses. 0 leaves it to ``pdkit.get_num_threads()``.
    graph_optimization_level : GraphOptimizationLevel
        ``ORT_DISABLE_ALL`` runs the operators one by one, as the file has them.

    Examples
    --------
    >>> import pdkit.interop.onnx as onnxruntime
    >>> options = onnxruntime.SessionOptions()
    >>> options.intra_op_num_threads = 1
    """

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.inter_op_num_threads = 0
        self.enable_cpu_mem_arena = self.enable_mem_pattern = self.enable_mem_reuse = True
        self.enable_profiling = self.use_deterministic_compute = False
        self.log_severity_level, self.log_verbosity_level = -1, 0
        self.logid = self.optimized_model_filepath = self.profile_file_prefix = ""
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keep a setting. Only ``"session.model_external_initializers_file_folder_path"`` is ever read."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """A setting that was added, or "" if there is none."""
        return self._entries.get(key, "")

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Does nothing, since every run is planned for its own sizes."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Does nothing, since every run is planned for its own sizes."""


class RunOptions(_Settings):
    """Accepted by ``InferenceSession.run``. None of its settings does anything.

    Examples
    --------
    >>> import pdkit.interop.onnx as onnxruntime
    >>> options = onnxruntime.RunOptions()
    >>> options.log_severity_level = 3
    """

    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = self.terminate = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Does nothing."""


def get_available_providers() -> list[str]:
    """The one provider there is, under the name that programs look for.

    Returns
    -------
    list of str

    Examples
    --------
    >>> import pdkit.interop.onnx as onnxruntime
    >>> onnxruntime.get_available_providers()
    ['CPUExecutionProvider']
    """
    return [PROVIDER]


def get_device() -> str:
    """Where models run.

    Returns
    -------
    str

    Examples
    --------
    >>> import pdkit.interop.onnx as onnxruntime
    >>> onnxruntime.get_device()
    'CPU'
    """
    return "CPU"
