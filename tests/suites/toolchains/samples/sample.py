"""The same sample in every language: the first argument chooses what it does."""

import sys
import time


def recurse(depth: int) -> int:
    return recurse(depth + 1) + 1


mode = sys.argv[1]
if mode == "ask":
    for _ in range(2):
        print("é", input())
elif mode == "rest":
    time.sleep(0.3)
    start = time.time()
    while time.time() < start + 0.3:
        pass
elif mode == "hold":
    held = [b"x" * (1 << 20) for _ in range(int(sys.argv[2]))]
elif mode == "grab":
    block = b"x" * (1 << 46)
elif mode == "recurse":
    recurse(0)
elif mode == "hang":
    print("a")
    time.sleep(600)
else:
    sys.exit(1)
