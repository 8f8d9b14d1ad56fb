/* forks COUNT: keeps up to COUNT children alive at once. */
#include "report.h"

int main(int, char **argv) {
    long wanted = atol(argv[1]), made = 0;
    for (; made < wanted; made++) {
        pid_t child = fork();
        if (child < 0) break;
        if (child == 0) _exit(sleep(300));
    }
    return report_count(made, wanted);
}
