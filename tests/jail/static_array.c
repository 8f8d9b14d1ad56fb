/* static_array MEGABYTES: has a 1 GB array, and touches only that much of it. */
#include "report.h"

static volatile char array[1 << 30];

int main(int, char **argv) {
    for (long at = 0; at < atol(argv[1]) << 20; at += 4096) array[at] = 1;
}
