import sys
from collections import Counter

from tests.fuzz import CHECKS

first, count = map(int, sys.argv[1:3])
for kind in sys.argv[3:] or CHECKS:
    runs = Counter(name for seed in range(first, first + count) for name in CHECKS[kind](seed))
    print(f"{kind}, {count} cases passed:", ", ".join(f"{name} {times}" for name, times in runs.most_common()))
