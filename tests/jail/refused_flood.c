/* refused_flood COUNT: asks for a memfd COUNT times, and prints how often it was refused. */
#include "report.h"
#include <sys/mman.h>

int main(int, char **argv) {
    long refused = 0;
    puts("ready");
    fflush(stdout);
    for (long left = atol(argv[1]); left > 0; left--)
        refused += memfd_create("flood", 0) < 0 && errno == EPERM;
    printf("%ld\n", refused);
}
