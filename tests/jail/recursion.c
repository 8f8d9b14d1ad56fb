/* recursion DEPTH: recurses with frames of over 100 bytes, and prints the depth. */
#include "report.h"

static long descend(long left) {
    volatile char frame[100] = {1};
    return left ? descend(left - 1) + frame[0] : 0;
}

int main(int, char **argv) { printf("%ld\n", descend(atol(argv[1]))); }
