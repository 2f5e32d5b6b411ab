"""A model that is ready to run."""

import copy
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, TypeVar

import numpy as np
from onnx import ModelProto

from pdkit._arguments import entries_of, is_one_of
from pdkit._graph import Program, Step
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.checks import placed
from pdkit.interop.onnx.declarations import Declared, ModelMetadata, NodeArg
from pdkit.interop.onnx.fallback import Stopwatch
from pdkit.interop.onnx.files import OWN, ModelFiles
from pdkit.interop.onnx.options import EXTERNAL_FOLDER, PROVIDER, GraphOptimizationLevel, RunOptions, SessionOptions
from pdkit.interop.onnx.translate import Translator, declared, initializer_names
from pdkit.primitives.convolution.base import ALGORITHMS

Result = TypeVar("Result")
_PICKLE_VERSION = 1


class InferenceSession:
    """An ONNX model, run as ONNX Runtime's class of this name runs it.

    Any number of threads may share a session. It works after a fork, and it pickles, with its weights.

    Parameters
    ----------
    model : path, bytes or onnx.ModelProto
        External data is read from a path's own folder, and from nowhere else.
    sess_options : SessionOptions, optional
        The number of threads, and whether to rewrite the graph.
    providers, provider_options : optional
        Models run on the CPU. A list of providers that lacks it gets a warning.
    algorithm : str
        As in ``pdkit.conv``, for every convolution that can follow it.

    Raises
    ------
    InvalidArgument
        If the file is damaged, or breaks the specification. The message names the node or tensor.
    Unimplemented
        If an operator is not a standard one.

    Examples
    --------
    >>> import numpy as np, onnx.parser
    >>> import pdkit.interop.onnx as onnxruntime
    >>> model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
    ...     rectify (float[N] x) => (float[N] y) { y = Relu(x) }''')
    >>> session = onnxruntime.InferenceSession(model)
    >>> session.get_inputs()
    [NodeArg(name='x', type='tensor(float)', shape=['N'])]
    >>> session.run(None, {"x": np.float32([-1, 2])})
    [array([0., 2.], dtype=float32)]
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes | ModelProto,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        algorithm: str = "auto",
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise InvalidArgument(f"sess_options must be pdkit's SessionOptions, not {type(sess_options)}")
        options = copy.deepcopy(sess_options or SessionOptions())
        if entries_of(providers, "providers") and PROVIDER not in str(providers):
            warnings.warn(f"pdkit runs models on the CPU, not with {providers}", stacklevel=2)
        self._load(ModelFiles(model, options.get_session_config_entry(EXTERNAL_FOLDER)), options, algorithm)

    def _load(self, files: ModelFiles, options: SessionOptions, algorithm: str) -> None:
        threads = options.intra_op_num_threads
        if not (isinstance(threads, int | np.integer) and threads >= 0):
            raise InvalidArgument(f"intra_op_num_threads must be 0 or more, not {threads!r}")
        if not is_one_of(algorithm, ALGORITHMS):
            raise InvalidArgument(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}")
        self._files, self._options, self._algorithm = files, options, algorithm
        self._stopwatch = Stopwatch()

        model = files.outline()
        self._metadata = ModelMetadata.of(model)
        self._inputs = declared(model.graph.input, "input")
        self._outputs = declared(model.graph.output, "output")
        self._input_names = {value.name for value in self._inputs}
        self._overridable = frozenset(self._input_names & initializer_names(model.graph))
        self._program = self._make_program(model, frozenset())
        self._overridden: tuple[frozenset[str], Program] = frozenset(), self._program
        self._stopwatch.fallback_seconds.clear()  # folding constants is no part of a run

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Run the model.

        Parameters
        ----------
        output_names : list of str, or None
            The results to return, in order. None, or an empty list, means all.
        input_feed : dict
            An array for each of ``get_inputs()``, by name, of exactly the declared type. It is never written.
        run_options : RunOptions, optional
            Does nothing.

        Returns
        -------
        list
            New C-contiguous arrays. A sequence is a list of them, and an empty optional is None.

        Examples
        --------
        >>> import numpy as np, onnx.parser
        >>> from pdkit.interop.onnx import InferenceSession
        >>> session = InferenceSession(onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
        ...     both (float[2] x) => (float[2] minus, float[2] size) { minus = Neg(x)  size = Abs(x) }'''))
        >>> session.run(["size"], {"x": np.float32([-1, 2])})
        [array([1., 2.], dtype=float32)]
        """
        places = self._places(output_names)
        results = self._call(Program.run, input_feed)
        return results if places is None else [results[place] for place in places]

    def explain(self, input_feed: Mapping[str, Any]) -> list[Step]:
        """Run the model, and tell how it was done.

        Parameters
        ----------
        input_feed : dict
            As in ``run``.

        Returns
        -------
        list
            The steps, in order. Each has ``nodes`` and ``op_types``, for the file's operators that it stands for,
            ``implementation``, ``seconds``, and ``fallback``, which is true if onnx.reference ran it.

        Examples
        --------
        >>> import numpy as np, onnx.parser
        >>> from pdkit.interop.onnx import InferenceSession
        >>> session = InferenceSession(onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
        ...     rectify (float[N] x) => (float[N] y) { y = Relu(x) }'''))
        >>> [(step.op_types, step.fallback) for step in session.explain({"x": np.float32([-1, 2])})]
        [(('Relu',), False)]
        """
        return self._call(Program.explain, input_feed)

    def get_inputs(self) -> list[NodeArg]:
        """The ``name``, ``type`` and ``shape`` of each input that has no initializer."""
        return [value.public() for value in self._inputs if value.name not in self._overridable]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The same for the inputs that have one, which ``run`` may be given or not."""
        return [value.public() for value in self._inputs if value.name in self._overridable]

    def get_outputs(self) -> list[NodeArg]:
        """The ``name``, ``type`` and ``shape`` of each output, as the file declares them."""
        return [value.public() for value in self._outputs]

    def get_modelmeta(self) -> ModelMetadata:
        """The file's ``producer_name``, ``graph_name``, ``description``, ``custom_metadata_map`` and so on."""
        return copy.deepcopy(self._metadata)

    def get_providers(self) -> list[str]:
        """Always ``["CPUExecutionProvider"]``."""
        return [PROVIDER]

    def __getstate__(self) -> dict[str, Any]:
        # ONNX's own format, unlike the rewritten graph, will mean the same to any later release.
        files = self._files.contents()
        return {"version": _PICKLE_VERSION, "files": files, "options": self._options, "algorithm": self._algorithm}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise InvalidArgument("this session was pickled by a later release of pdkit")
        self._load(ModelFiles(state["files"][OWN], external=state["files"]), state["options"], state["algorithm"])

    def _make_program(self, model: ModelProto, fed: frozenset[str]) -> Program:
        graph = Translator(model, self._files, self._stopwatch).graph(fed)
        rewrite = self._options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        threads = int(self._options.intra_op_num_threads) or None
        return Program(graph, rewrite=rewrite, algorithm=self._algorithm, threads=threads)

    def _program_for(self, fed: frozenset[str]) -> Program:
        """Initializers are folded and packed, so a run that replaces some needs a program of its own."""
        if not fed:
            return self._program
        latest = self._overridden
        if latest[0] != fed:
            latest = self._overridden = fed, self._make_program(self._files.outline(), fed)
        return latest[1]

    def _call(self, method: Callable[[Program, list[Any]], Result], feed: Mapping[str, Any]) -> Result:
        if not isinstance(feed, Mapping):
            raise InvalidArgument(f"input_feed must be a dict of arrays by name, not {type(feed).__name__}")
        for name in feed:
            if name not in self._input_names:
                names = [value.name for value in self.get_inputs()]
                raise InvalidArgument(f"the model has no input {name!r}; its inputs are {names}")
        fed = self._overridable.intersection(feed)
        left_out = self._overridable - fed
        inputs = [_checked(value, feed) for value in self._inputs if value.name not in left_out]
        program = self._program_for(fed)
        start = time.perf_counter()
        result = method(program, inputs)
        self._stopwatch.count_run(time.perf_counter() - start)
        return result

    def _places(self, output_names: Sequence[str] | None) -> list[int] | None:
        """Where the wanted outputs are among all of them."""
        if not (output_names is None or (isinstance(output_names, Sized) and np.iterable(output_names))):
            raise InvalidArgument(f"output_names must be a list of names, or None, not {output_names!r}")
        if output_names is None or len(output_names) == 0:
            return None
        names = [value.name for value in self._outputs]
        if isinstance(output_names, str):
            raise InvalidArgument(f"output_names must be a list, such as [{output_names!r}], or None")
        for name in output_names:
            if not is_one_of(name, names):
                raise InvalidArgument(f"the model has no output {name!r}; its outputs are {names}")
        return [names.index(name) for name in output_names]


def _checked(value: Declared, feed: Mapping[str, Any]) -> Any:
    try:
        return value.checked(feed.get(value.name))
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise placed(error, f"input {value.name!r}") from None
