#!/bin/bash
# A study as a SLURM job array, with one GPU for each shard. The arguments are those of the study:
#
#   sbatch study.sbatch --config paper.yaml --data.path /shared/nela --out /shared/study
#
# To go on after a time limit or a failure, submit the same line again.

#SBATCH --array=1-10
#SBATCH --ntasks=1
#SBATCH --gpus=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=24:00:00
# Five minutes before the limit, the running cell saves a checkpoint and stops.
#SBATCH --signal=B:USR1@300
#SBATCH --requeue

# With exec, the signal reaches the study.
exec lightning-unreliable study "$@" --isolate true --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
