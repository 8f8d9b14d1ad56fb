/* threads COUNT: keeps up to COUNT more threads alive at once. */
#include "report.h"
#include <pthread.h>

static void *idle(void *nothing) {
    sleep(300);
    return nothing;
}

int main(int, char **argv) {
    long wanted = atol(argv[1]), made = 0;
    pthread_t thread;
    while (made < wanted && !(errno = pthread_create(&thread, 0, idle, 0))) made++;
    return report_count(made, wanted);
}
