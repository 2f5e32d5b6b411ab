/* Lists of lanes for __builtin_shufflevector. EACH_LANE(F, size) is F(size, 0), F(size, 1) and so on. UPPER_ROW and
   LOWER_ROW take two rows of a matrix to those that swapping its off-diagonal squares of that size would give. */
#pragma once
#include "vector.h"

// clang-format off
#define LANES_2(F, size, at) F(size, at), F(size, at + 1)
#define LANES_4(F, size, at) LANES_2(F, size, at), LANES_2(F, size, at + 2)
#define LANES_8(F, size, at) LANES_4(F, size, at), LANES_4(F, size, at + 4)
#define LANES_16(F, size, at) LANES_8(F, size, at), LANES_8(F, size, at + 8)
#if LANES == 16
#define EACH_LANE(F, size) LANES_16(F, size, 0)
#elif LANES == 8
#define EACH_LANE(F, size) LANES_8(F, size, 0)
#elif LANES == 4
#define EACH_LANE(F, size) LANES_4(F, size, 0)
#else
#define EACH_LANE(F, size) LANES_2(F, size, 0)
#endif
#define UPPER_ROW(size, lane) (((lane) & size ? LANES + (lane) - size : (lane)) % (2 * LANES))
#define LOWER_ROW(size, lane) (((lane) & size ? LANES + (lane) : (lane) + size) % (2 * LANES))
// clang-format on
