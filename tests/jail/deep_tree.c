/* deep_tree DEPTH: makes d/d/d/..., DEPTH folders deep. */
#include "report.h"
#include <sys/stat.h>

int main(int, char **argv) {
    long wanted = atol(argv[1]), made = 0;
    while (made < wanted && !mkdir("d", 0700) && !chdir("d")) made++;
    return report_count(made, wanted);
}
