# A control plane, a worker, Redis and an S3 server on one host. Run ./make-env.sh first.
name: baton

x-baton: &baton
  build:
    context: ../../..
    dockerfile: infra/deploy/docker/Dockerfile
  depends_on: [redis, s3]
  restart: unless-stopped

x-backends: &backends
  BATON_REDIS_URL: redis://:${REDIS_PASSWORD:?run make-env.sh}@redis:6379
  BATON_STORE_URL: s3://baton/store
  AWS_ENDPOINT_URL: http://s3:3900
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run make-env.sh}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make-env.sh}

x-worker: &worker
  <<: *baton
  command: [worker]
  environment:
    <<: *backends
    BATON_DRAIN_SECONDS: "25"
  stop_grace_period: 30s
  # Data loaders pass their batches through /dev/shm, which is 64 MB by default.
  shm_size: 8gb

services:
  control-plane:
    <<: *baton
    environment:
      <<: *backends
      BATON_ADMIN_TOKEN: ${BATON_ADMIN_TOKEN:?run make-env.sh}
    ports: ["${PUBLISH_ON:-127.0.0.1}:8080:8080"]
    healthcheck:
      test:
        [
          CMD,
          node,
          -e,
          "fetch('http://127.0.0.1:8080/ready?writes=false').then(({ ok }) => process.exit(ok ? 0 : 1))",
        ]
      interval: 10s
      start_period: 30s

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }

  redis:
    image: redis:8
    # The settings come on standard input, which keeps the password out of the process list.
    command:
      - sh
      - -c
      - |
        exec docker-entrypoint.sh redis-server - <<END
        requirepass $$REDIS_PASSWORD
        appendonly yes
        appendfsync always
        maxmemory-policy noeviction
        END
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    restart: unless-stopped

  s3:
    image: dxflrs/garage:v2.3.0
    command: [/garage, server, --single-node, --default-bucket]
    environment:
      GARAGE_RPC_SECRET: ${S3_RPC_SECRET:?run make-env.sh}
      GARAGE_DEFAULT_ACCESS_KEY: ${S3_ACCESS_KEY}
      GARAGE_DEFAULT_SECRET_KEY: ${S3_SECRET_KEY}
      GARAGE_DEFAULT_BUCKET: baton
    volumes: ["./garage.toml:/etc/garage.toml:ro", "s3:/var/lib/garage"]
    restart: unless-stopped

volumes:
  redis:
  s3:
