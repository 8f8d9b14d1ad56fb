/* reopen_input: closes the last reader of its input, opens it again, and never reads. */
#include "report.h"

#include <fcntl.h>

int main(void) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", open("/proc/self/fd/0", O_PATH));
    close(0);
    usleep(200000);
    puts(open(path, O_RDONLY) < 0 ? outcome(1) : "ready");
    fflush(stdout);
    sleep(100);
}
