#!/bin/bash
# One fit on two nodes of four GPUs, which goes on after each time limit. The arguments are those of fit:
#
#   sbatch fit.sbatch --config site_split.yaml --data.path /shared/nela

#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
# Five minutes before the limit, SLURM signals what srun started. That saves a checkpoint and exits with 138.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# A requeued job keeps its id, and so finds its run's folder.
srun lightning-unreliable fit --run_dir "runs/job-$SLURM_JOB_ID" "$@"
status=$?

# --requeue only allows requeueing. At the time limit, the job has to ask for it.
if [ $status -eq 138 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
