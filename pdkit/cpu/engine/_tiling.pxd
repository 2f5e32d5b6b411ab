# What the drivers share in cutting work into tiles, and in fetching memory ahead of them.

from pdkit._native.api cimport ceil_div, pd_kernels, pd_tile, round_up

cdef extern from *:
    void __builtin_prefetch(const void *address, int for_writing, int locality) nogil

cdef enum:
    CACHE_LINE = 64
    # A tile prefetches at every other step of depth, so a longer step would skip cache lines.
    LONGEST_PREFETCH_STEP = 32
    # Pixels that lie a multiple of this many bytes apart crowd a few of the cache's sets.
    CROWDED_PITCH = 512


cdef inline Py_ssize_t even_share(Py_ssize_t total, Py_ssize_t most) noexcept nogil:
    """The largest of the fewest near-equal shares of `total`, none above `most`."""
    return ceil_div(total, ceil_div(total, most))


cdef inline Py_ssize_t odd_cache_lines(Py_ssize_t nbytes) noexcept nogil:
    """Room for `nbytes` in an odd number of cache lines, which spreads such buffers over the cache's sets."""
    return round_up(nbytes, 2 * CACHE_LINE) + CACHE_LINE


# Rows cut into `tiles` of two heights at most. It is now at `repeats` tiles of `rows` each, from row `first`.
cdef struct Cut:
    Py_ssize_t tiles, first, rows, repeats


cdef inline Cut taller_tiles(Py_ssize_t total, Py_ssize_t most_rows) noexcept nogil:
    cdef Py_ssize_t tiles = ceil_div(total, most_rows)
    cdef Py_ssize_t rows = ceil_div(total, tiles)
    return Cut(tiles=tiles, first=0, rows=rows, repeats=total - (rows - 1) * tiles)


cdef inline void move_to_shorter_tiles(Cut *cut) noexcept nogil:
    cut.first += cut.rows * cut.repeats
    cut.rows -= 1
    cut.repeats = cut.tiles - cut.repeats


cdef inline void run_tile(const pd_kernels *kernels, pd_tile *tile, Py_ssize_t vectors, Py_ssize_t rows) noexcept nogil:
    """Run the tile product, and move its prefetching on to where it stopped."""
    kernels.tile[vectors][rows](tile)
    tile.prefetch += tile.prefetch_step * tile.depth * tile.tap_count * tile.repeats


cdef inline void multiply_rows(const pd_kernels *kernels, pd_tile *tile, Py_ssize_t vectors, Py_ssize_t rows,
                               Py_ssize_t a_pitch, Py_ssize_t dst_pitch) noexcept nogil:
    """The product of a matrix of any height, as a few tiles. It leaves `tile` at the row after the last."""
    cdef Cut cut = taller_tiles(rows, kernels.max_rows[vectors])
    while cut.first < rows:
        tile.repeats, tile.a_advance, tile.sums_advance = cut.repeats, cut.rows * a_pitch, cut.rows * tile.sums_step
        tile.dst_advance = tile.dst_ahead = cut.rows * dst_pitch
        run_tile(kernels, tile, vectors, cut.rows)
        tile.a_offset += tile.repeats * tile.a_advance
        tile.sums += tile.repeats * tile.sums_advance
        tile.dst_offset += tile.repeats * tile.dst_advance
        move_to_shorter_tiles(&cut)


# Lines of an image to fetch into cache, `cache_lines` at a time.
cdef struct Upcoming:
    const char *line
    Py_ssize_t line_step, lines, line_bytes, offset, cache_lines


cdef inline void fetch_next(Upcoming *upcoming) noexcept nogil:
    cdef Py_ssize_t _
    if upcoming.lines <= 0:
        return
    for _ in range(upcoming.cache_lines):
        __builtin_prefetch(upcoming.line + upcoming.offset, 0, 2)
        upcoming.offset += CACHE_LINE
        if upcoming.offset >= upcoming.line_bytes:
            upcoming.line += upcoming.line_step
            upcoming.lines -= 1
            upcoming.offset = 0


cdef inline void aim_at_next(pd_tile *tile, Py_ssize_t tiles, Upcoming *upcoming) noexcept nogil:
    """Let some tile products do the fetching, which spreads it thinly enough that nothing waits."""
    if upcoming.lines <= 0:
        return
    tile.prefetch = upcoming.line + upcoming.offset
    upcoming.offset += tile.prefetch_step * tile.depth * tile.tap_count * tiles
    if upcoming.offset >= upcoming.line_bytes:
        upcoming.line += upcoming.line_step
        upcoming.lines -= 1
        upcoming.offset = 0
