"""Apply a layer to a Dask array, block by block."""

try:
    from pdkit.interop.dask.graph import apply
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: pip install 'dask[array]' threadpoolctl", name=error.name) from error

__all__ = ["apply"]
