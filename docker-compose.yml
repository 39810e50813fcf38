# A Moot cluster on one host. docs/guides/cluster.md explains it.
#
#   echo "MOOT_REDIS_PASSWORD=$(openssl rand -hex 24)" > .env
#   docker compose up --detach --scale worker=3

name: moot

services:
  redis:
    image: ${MOOT_REDIS_IMAGE:-redis:7}
    command:
      - redis-server
      - --dir
      - /data
      - --requirepass
      - ${MOOT_REDIS_PASSWORD:?put MOOT_REDIS_PASSWORD=... into .env, in letters and digits}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${MOOT_REDIS_PASSWORD}
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep --quiet PONG
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  worker:
    image: moot-worker
    pull_policy: build
    build:
      context: .
      dockerfile: worker/Dockerfile
      args:
        BASE: ${MOOT_BASE_IMAGE:-node:24-bookworm-slim}
        AGENTS: ${MOOT_AGENTS:-}
    command: [worker, --config, /etc/moot/moot.toml, --concurrency, "${MOOT_SLOTS:-8}"]
    env_file:
      - path: ${MOOT_WORKER_KEYS:-keys.env}
        required: false
    environment:
      MOOT_REDIS_URL: redis://:${MOOT_REDIS_PASSWORD}@redis:6379/0
    volumes:
      - ${MOOT_WORKER_CONFIG:-./worker/moot.toml}:/etc/moot/moot.toml:ro
    depends_on:
      redis:
        condition: service_healthy
    init: true
    read_only: true
    tmpfs: /tmp:exec,mode=1777
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    # A stopped worker first finishes the turns that it has begun.
    stop_grace_period: 30m
    restart: unless-stopped

  server:
    image: moot-worker
    pull_policy: never
    command: [serve, --config, /etc/moot/moot.toml, --host, 0.0.0.0, --port, "8700"]
    # The forges' tokens and secrets, which no worker gets. docs/guides/gating.md has more.
    env_file:
      - path: ${MOOT_FORGE_KEYS:-forge.env}
        required: false
    environment:
      MOOT_REDIS_URL: redis://:${MOOT_REDIS_PASSWORD}@redis:6379/0
    volumes:
      - ${MOOT_WORKER_CONFIG:-./worker/moot.toml}:/etc/moot/moot.toml:ro
    ports:
      - 127.0.0.1:${MOOT_PORT:-8700}:8700
    depends_on:
      redis:
        condition: service_healthy
      worker:
        condition: service_started # It builds the image.
    healthcheck:
      test: python3 -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/healthz')"
      interval: 15s
      start_period: 30s
    init: true
    read_only: true
    tmpfs: /tmp:mode=1777
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: unless-stopped

volumes:
  redis:
