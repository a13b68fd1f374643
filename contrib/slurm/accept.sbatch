#!/bin/sh
#SBATCH --job-name=anysmi-accept
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --no-kill
# Runs `anysmi accept` on every node of the job, and compares their reports. See docs/slurm.md.
set -u
folder=$PWD/accept-$SLURM_JOB_ID
mkdir -p "$folder" || exit 3

# A node that fails must not end the others' tests.
srun --kill-on-bad-exit=0 --wait=0 --label anysmi accept -o "$folder" "$@"
tested=$?

set -- "$folder"/*.json
[ -e "$1" ] || set --
compared=3
if [ $# -gt 0 ]; then
    anysmi fleet compare "$@"
    compared=$?
fi
if [ $# -lt "$SLURM_JOB_NUM_NODES" ]; then
    echo "Only $# of $SLURM_JOB_NUM_NODES nodes left a report in $folder."
    exit 3
fi
exit $((tested ? tested : compared))
