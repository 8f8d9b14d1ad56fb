/* spin MILLISECONDS: burns that much CPU time. */
#include "report.h"
#include <time.h>

int main(int, char **argv) {
    while (clock() < atol(argv[1]) * (CLOCKS_PER_SEC / 1000))
        for (volatile int i = 0; i < 100000; i++) {}
}
