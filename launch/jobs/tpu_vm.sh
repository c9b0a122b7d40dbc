#!/usr/bin/env bash
# Installs this clone on every host of a Cloud TPU slice, and trains there.
# usage: launch/jobs/tpu_vm.sh TPU_NAME ZONE --config=nbfnet:fb15k237 --workdir=gs://BUCKET/runs/a
# After a pre-emption, create the slice again and repeat the command.
set -euo pipefail

tpu=$1
everywhere=(--zone="$2" --worker=all)
shift 2

wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT
python3 -m pip wheel --quiet --no-deps --wheel-dir "$wheels" "$(dirname "$0")/../.."
wheel=$(basename "$wheels"/kgjax-*.whl)
gcloud compute tpus tpu-vm scp "$wheels/$wheel" "$tpu:" "${everywhere[@]}"

# A TPU image's own Python may be older than 3.11, so uv brings one.
gcloud compute tpus tpu-vm ssh "$tpu" "${everywhere[@]}" --command="
  python3 -m pip install --quiet --user uv &&
  python3 -m uv venv --quiet --allow-existing --python 3.12 kgjax-env &&
  python3 -m uv pip install --quiet --python kgjax-env --reinstall-package kgjax './${wheel}[tpu,gcs]' &&
  kgjax-env/bin/kgjax train --distributed $(printf '%q ' "$@")"
