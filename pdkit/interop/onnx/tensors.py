"""A file's tensors as arrays."""

import math

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.files import OWN, ModelFiles
from pdkit.interop.onnx.outline import CUT_OUT

# Types that a file packs tighter than an array does.
_PACKED_BITS = {"INT2": 2, "UINT2": 2, "INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "FLOAT6E2M3": 6, "FLOAT6E3M2": 6}
_TYPE_NAMES = {number: name for name, number in TensorProto.DataType.items()}
_DTYPES = {number: np.dtype(helper.tensor_dtype_to_np_dtype(number)) for number in helper.get_all_tensor_dtypes()}


def dtype_of(element_type: int) -> DType:
    """NumPy's type for one of ONNX's. Strings are objects."""
    if element_type not in _DTYPES:
        raise InvalidArgument(f"{element_type} is not one of ONNX's element types")
    return _DTYPES[element_type]


def read_tensor(tensor: TensorProto, files: ModelFiles) -> Array:
    shape, dtype = tuple(tensor.dims), dtype_of(tensor.data_type)
    check_room(shape, dtype.itemsize)
    entries = {entry.key: entry.value for entry in tensor.external_data}
    if tensor.data_location == TensorProto.EXTERNAL:
        location, offset, stated_length = entries.get("location"), entries.get("offset"), entries.get("length")
        if not location:
            raise InvalidArgument("its external data has no location")
    elif CUT_OUT in entries:
        location, (offset, stated_length) = OWN, entries[CUT_OUT].split()
    else:
        return numpy_helper.to_array(tensor)

    packed_bits = _PACKED_BITS.get(_TYPE_NAMES[tensor.data_type])
    length = (math.prod(shape) * (packed_bits or 8 * dtype.itemsize) + 7) // 8
    if int(stated_length or 0) not in (0, length):
        raise InvalidArgument(f"the shape {shape} of {dtype} needs {length} bytes, and there are {stated_length}")
    data = files.read(location, int(offset or 0), length)
    if packed_bits:
        return numpy_helper.to_array(TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data.tobytes()))
    return data.view(dtype).reshape(shape)


def read_sparse_tensor(tensor: SparseTensorProto, files: ModelFiles) -> Array:
    values, indices = read_tensor(tensor.values, files), read_tensor(tensor.indices, files)
    check_room(tensor.dims, values.itemsize)
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    if indices.ndim == 1:
        dense.flat[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return dense
