#!/bin/bash
# A study as a job array with one GPU for each shard, which goes on after each time limit.
# The arguments are those of the study:
#
#   sbatch study.sbatch --config paper.yaml --data.path /shared/nela --out /shared/study
#
# After a failure, submit the same line again. Finished cells are kept.

#SBATCH --array=1-10
#SBATCH --ntasks=1
#SBATCH --gpus=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=24:00:00
# Five minutes before the limit, SLURM signals what srun started. That saves a checkpoint and exits with 138.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

srun lightning-unreliable study "$@" --isolate true --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
status=$?

# --requeue only allows requeueing. At the time limit, the job has to ask for it.
if [ $status -eq 138 ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit $status
