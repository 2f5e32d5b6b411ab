#include "windows/doubling.h"
#include "windows/positions.h"
#include "windows/runs.h"
#include "windows/taps.h"

const pd_windows_kernels BUILD_OF(windows) = {{along_runs, along_positions, along_taps, by_doubling}};
