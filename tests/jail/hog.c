/* hog MEGABYTES: allocates that much, and touches every page. */
#include "report.h"

int main(int, char **argv) {
    size_t size = atol(argv[1]) << 20;
    volatile char *memory = malloc(size);
    for (size_t at = 0; memory && at < size; at += 4096) memory[at] = 1;
    puts(outcome(!memory));
    return !memory;
}
