/* many_files COUNT: makes up to COUNT empty files. */
#include "report.h"
#include <sys/stat.h>

int main(int, char **argv) {
    long wanted = atol(argv[1]), made = 0;
    for (char name[32]; made < wanted; made++) {
        snprintf(name, sizeof name, "%ld", made);
        if (mknod(name, S_IFREG | 0600, 0)) break;
    }
    return report_count(made, wanted);
}
