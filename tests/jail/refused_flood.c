/* refused_flood COUNT: tries chroot COUNT times, and prints how often it was refused. */
#include "report.h"

int main(int, char **argv) {
    long refused = 0;
    puts("ready");
    fflush(stdout);
    for (long left = atol(argv[1]); left > 0; left--)
        refused += chroot("/") < 0 && errno == EPERM;
    printf("%ld\n", refused);
}
