/* The gates of one step of an LSTM or a GRU, between its tile products. api.h has the terms. */
#pragma once
#include "../api.h"

/* A *block* is one vector of hidden units. A row of sums has, for each block, a vector for each gate in PyTorch's
   order.

       gate = (from_input + from_state) * scale + bias

   With `scales`, which are laid out as a row of sums, the sums are int32, and else they are reals with no scale.
   `bias` has four vectors for each block. A GRU's last gate keeps its two sums apart, and has a bias for each.

   `hidden` gets the new states, and an LSTM updates `memory` in place, which a GRU uses as spare room. With `scales`,
   the states are quantised as pdkit.rnn does it: `codes` gets them as uint8, or less `shift` as int16, and `hidden`
   gets what those stand for. Only the blocks from `first` to `end` are touched. Each matrix's column_step is unused. */
typedef struct {
    pd_matrix from_input, from_state, previous, hidden, memory, codes;
    const char *scales, *bias;
    ptrdiff_t rows, first, end;
    float multiplier, shift;
} pd_gates;

typedef void (*pd_gates_kernel)(const pd_gates *gates);

typedef struct {
    pd_gates_kernel lstm, gru;
} pd_recurrent_kernels;
