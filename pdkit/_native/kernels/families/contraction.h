/* The kernel that sums exactly the products that a convolution has, in any direction. api.h has the general rules. */
#pragma once
#include <stddef.h>

/* Along one spatial axis, for one position of the result: how many pairs of the two sides it sums (at least one),
   where the first pair lies in each side, and where its sums go. */
typedef struct {
    ptrdiff_t count, offsets[2], sums_offset;
} pd_pairs;

/* One of the two factors. It has `count` items, each a whole vector or else one real that serves every lane. */
typedef struct {
    const char *data;
    int is_vector;
    ptrdiff_t count, step, sums_step;
    ptrdiff_t loop_steps[4];
} pd_side;

/* For each choice of one entry from each of the three lists, and of an item from each side:

       sum = the products of the two items, over four nested loops

   The last loop is the innermost. Loop `loop_of[axis]` takes its count from that axis's entry, and the one that is
   left takes `depth`. Products are added one by one in blocks of `block`, and the blocks are added in order.
   The first `lanes` lanes of a sum are stored `lane_step` apart or, if it `adds_lanes`, all are added into one real. */
typedef struct {
    pd_side sides[2];
    const pd_pairs *lists[3];
    ptrdiff_t lengths[3];
    int loop_of[3];
    ptrdiff_t depth, block;
    char *sums;
    int adds_lanes;
    ptrdiff_t lanes, lane_step;
} pd_contraction;

typedef struct {
    void (*contract)(const pd_contraction *contraction);
} pd_contraction_kernels;
