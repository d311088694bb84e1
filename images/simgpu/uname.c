/* The Linux kernel's release, by which programs tell WSL2 from Linux. */
#include "sim.h"

enum { FIELD_SIZE = 65 };
struct names { char system[FIELD_SIZE], node[FIELD_SIZE], release[FIELD_SIZE]; };

API int uname(struct names *names) {
    const char *platform = getenv("RLMATRIX_SIM_PLATFORM");
    int status = syscall(SYS_UNAME, names);
    if (status || !platform) return status;
    int is_wsl2 = strcmp(platform, "wsl2") == 0;
    const char *release = is_wsl2 ? "6.6.87.2-microsoft-standard-WSL2" : "6.6.87";
    snprintf(names->release, FIELD_SIZE, "%s", release);
    return status;
}
