#!/usr/bin/env bash
# tools/slurm_train.sh PARTITION CONFIG [options of gfpp train]
# Runs dist_train.sh on each node. GPUS counts those of all nodes, and CPUS_PER_TASK is for each GPU.
set -euo pipefail
config="${2:?usage: $0 PARTITION CONFIG [options]}"
gpus="${GPUS:-8}" each="${GPUS_PER_NODE:-8}"
each=$((gpus < each ? gpus : each))
if ((gpus % each)); then
  echo "$0: $gpus GPUs do not fill nodes of $each. Change GPUS or GPUS_PER_NODE." >&2
  exit 2
fi
exec srun --partition="$1" --job-name=gfpp --kill-on-bad-exit=1 \
  --nodes=$((gpus / each)) --ntasks-per-node=1 --gres="gpu:$each" \
  --cpus-per-task=$((each * ${CPUS_PER_TASK:-8})) \
  bash -c 'MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_STEP_NODELIST" | head -n 1)} \
    PORT=${PORT:-$((20000 + SLURM_JOB_ID % 10000))} \
    NNODES=$SLURM_STEP_NUM_NODES NODE_RANK=$SLURM_NODEID exec "$@"' \
  gfpp "$(dirname "$0")/dist_train.sh" "$config" "$each" "${@:3}"
