"""The intake of arrays: types, devices and DLPack."""
