# From the root of a clone:
#   docker build --file launch/jobs/Dockerfile --build-arg EXTRAS=cuda,gcs --tag kgjax .
#   docker run --gpus all --volume "$PWD/runs:/runs" kgjax train --data=world --workdir=/runs/demo
FROM python:3.12-slim

# JAX's wheels bring CUDA or the TPU library along, so the host needs only its driver.
ARG EXTRAS=cuda,gcs
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY configs configs
COPY kgjax kgjax
COPY launch launch
# It installs this folder, so there is no version to pin.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[${EXTRAS}]"

WORKDIR /runs
# The exec form lets SIGTERM reach kgjax, which then saves.
ENTRYPOINT ["kgjax"]
