/* The kernel's release, by which programs tell WSL2 from Linux. */
#include "sim.h"

enum { SYS_UNAME = 63, FIELD = 65 };
struct names { char system[FIELD], node[FIELD], release[FIELD]; };

API int uname(struct names *names) {
    const char *platform = getenv("RLMATRIX_SIM_PLATFORM");
    int status = syscall(SYS_UNAME, names);
    if (status || !platform) return status;
    int is_wsl2 = !strcmp(platform, "wsl2");
    snprintf(names->release, FIELD, "%s", is_wsl2 ? "6.6.87.2-microsoft-standard-WSL2" : "6.6.87");
    return status;
}
