/* descriptors: lists those that are open, and what kind each is. */
#include "report.h"
#include <sys/stat.h>

int main(void) {
    struct stat about;
    for (int fd = 0; fd < 20000; fd++)
        if (!fstat(fd, &about)) printf("%d %s\n", fd, S_ISFIFO(about.st_mode) ? "pipe" : "other");
}
