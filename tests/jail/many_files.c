/* many_files COUNT: makes up to COUNT empty files. */
#include "report.h"
#include <fcntl.h>

int main(int, char **argv) {
    long wanted = atol(argv[1]), made = 0;
    for (char name[32]; made < wanted; made++) {
        snprintf(name, sizeof name, "%ld", made);
        int fd = creat(name, 0600);
        if (fd < 0) break;
        close(fd);
    }
    return report_count(made, wanted);
}
