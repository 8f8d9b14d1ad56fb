/* watch PATH...: watches each for every event, and prints how that went. Once its input has ended,
 * it prints each event as the number of the watch, the mask and the name. */
#include "report.h"

#include <sys/inotify.h>

int main(int argc, char **argv) {
    _Alignas(struct inotify_event) char events[65536];
    int instance = inotify_init1(IN_NONBLOCK);
    for (int i = 1; i < argc; i++) puts(outcome(inotify_add_watch(instance, argv[i], IN_ALL_EVENTS) < 0));
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {}
    long length = read(instance, events, sizeof events);
    for (char *next = events; next < events + length;) {
        struct inotify_event *event = (struct inotify_event *)next;
        printf("%d %#x %s\n", event->wd, event->mask, event->len ? event->name : "-");
        next += sizeof *event + event->len;
    }
}
