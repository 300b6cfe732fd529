// Makes a known number of system calls: getppid ARGUMENT times, and close 7 times with EBADF.
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
    for (long left = count > 1 ? atol(arguments[1]) : 0; left > 0; left--) syscall(SYS_getppid);
    for (int i = 0; i < 7; i++) close(999);
    usleep(20000);
    return 0;
}
