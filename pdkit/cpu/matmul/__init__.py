"""The matrix product on the tile product."""
