# One image for the control plane and for workers. From the repository's root:
#   docker build -f infra/deploy/docker/Dockerfile -t baton .

FROM node:22-bookworm-slim AS package
WORKDIR /source
COPY package.json npm-shrinkwrap.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm pack --pack-destination /tmp

FROM node:22-bookworm-slim
# The compiler is for requirements that have no wheel, and for torch.compile.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends \
    bubblewrap ca-certificates g++ git python3 python3-dev python3-venv tini \
  && rm -rf /var/lib/apt/lists/*
RUN --mount=from=package,source=/tmp,target=/package \
  npm install --global /package/baton-grid-*.tgz && npm cache clean --force
RUN useradd --uid 10001 --create-home baton && install -d -o baton -g baton -m 700 /work

# The NVIDIA runtime adds the driver and nvidia-smi. CUDA itself comes with a job's PyTorch or JAX.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility BATON_WORK_DIR=/work
USER 10001
EXPOSE 8080
# tini reaps orphans, and passes SIGTERM to Baton alone.
ENTRYPOINT ["tini", "--", "baton"]
CMD ["serve", "--host", "0.0.0.0"]
