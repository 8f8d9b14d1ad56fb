/* flood FD TOTAL CHUNK: writes TOTAL bytes of 'x', CHUNK at a time. Exits 1 if a write fails. */
#include "report.h"

int main(int, char **argv) {
    long left = atol(argv[2]), chunk = atol(argv[3]);
    char *bytes = memset(malloc(chunk), 'x', chunk);
    for (long written; left > 0; left -= written)
        if ((written = write(atoi(argv[1]), bytes, left < chunk ? left : chunk)) <= 0) return 1;
}
