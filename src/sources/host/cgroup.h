/* What the names of a process's cgroups say about who started it. */
#pragma once

/* Each member is empty or 0 if the names do not tell. */
struct workload {
    char container[65];
    char pod[37];
    unsigned job;
};

/* Takes the text of /proc/PID/cgroup, and cuts it up. */
struct workload cgroup_workload(char *cgroups);
