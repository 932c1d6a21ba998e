#!/usr/bin/env bash
# tools/dist_train.sh CONFIG PROCESSES [options of gfpp train]
# On several machines, set NNODES, NODE_RANK and MASTER_ADDR on each.
set -euo pipefail
exec "${PYTHON:-python}" -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  --nproc-per-node="${2:?usage: $0 CONFIG PROCESSES [options]}" \
  "$(dirname "$0")/train.py" "$1" "${@:3}" --launcher pytorch
