#!/usr/bin/env bash
# tools/slurm_train.sh PARTITION CONFIG [options of gfpp train]
set -euo pipefail
exec srun --partition="$1" --job-name=gfpp --kill-on-bad-exit=1 \
  --ntasks="${GPUS:-8}" --ntasks-per-node="${GPUS_PER_NODE:-8}" --gres="gpu:${GPUS_PER_NODE:-8}" \
  --cpus-per-task="${CPUS_PER_TASK:-8}" \
  "${PYTHON:-python}" "$(dirname "$0")/train.py" "${2:?usage: $0 PARTITION CONFIG [options]}" "${@:3}" \
  --launcher slurm
