/* The process that holds a pod's namespaces open. */
#include <signal.h>
#include <unistd.h>

int main(void) {
    signal(SIGTERM, _exit);
    for (;;) pause();
}
