# Put the two secrets in .env first; docs/guides/operations.md shows how.
name: stowage

x-stowage: &stowage
  build: .
  init: true
  restart: unless-stopped
  environment:
    DATABASE_URL: postgresql://stowage:${POSTGRES_PASSWORD:?set it in .env, to letters and digits}@postgres:5432/stowage
    REDIS_URL: redis://redis:6379/0
    STOWAGE_SECRET_KEY: ${STOWAGE_SECRET_KEY:?set it in .env, to 50 or more random characters}
    STOWAGE_URL: ${STOWAGE_URL:-http://127.0.0.1:${STOWAGE_PORT:-8000}}
    STOWAGE_ADMIN_TOKEN: ${STOWAGE_ADMIN_TOKEN:-}
    STOWAGE_ALLOWED_EXTENDERS: ${STOWAGE_ALLOWED_EXTENDERS:-}
    STOWAGE_ALLOWED_HOSTS: ${STOWAGE_ALLOWED_HOSTS:-}
    STOWAGE_DEMO: ${STOWAGE_DEMO:-}
    STOWAGE_LOG_FORMAT: ${STOWAGE_LOG_FORMAT:-}
    STOWAGE_LOG_LEVEL: ${STOWAGE_LOG_LEVEL:-}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-check: &check
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 60s

services:
  web:
    <<: *stowage
    command: [stowage, run, web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${STOWAGE_PORT:-8000}:8000"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=8)"]

  scheduling:
    <<: *stowage
    command: [stowage, run, scheduling]
    healthcheck:
      <<: *check
      test: [CMD, stowage, run, scheduling, --check]

  binding:
    <<: *stowage
    command: [stowage, run, binding]
    deploy: {replicas: 2}
    healthcheck:
      <<: *check
      test: [CMD, stowage, run, binding, --check]

  beat:
    <<: *stowage
    command: [stowage, run, beat]
    healthcheck:
      <<: *check
      test: [CMD, stowage, run, beat, --check]

  analysis:
    <<: *stowage
    command: [stowage, run, analysis]
    # A quarter of the default weight, so that scheduling comes first on a busy host.
    cpu_shares: 256
    healthcheck:
      <<: *check
      test: [CMD, stowage, run, analysis, --check]

  # Optional: docker compose --profile live up. docs/guides/live.md says what to set.
  connect:
    <<: *stowage
    profiles: [live]
    command: stowage connect ${STOWAGE_CLUSTER:-cluster} --kubeconfig /run/secrets/kubeconfig ${STOWAGE_CONNECT_FLAGS:-}
    secrets: [kubeconfig]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: stowage
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to letters and digits}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *check
      # Over TCP, which the image's first-run server does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stowage]

  redis:
    image: redis:7
    restart: unless-stopped
    # It carries only wake-ups, so nothing is saved.
    command: [redis-server, --save, "", --appendonly, "no"]
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, ping]

secrets:
  kubeconfig:
    file: ${STOWAGE_KUBECONFIG:-./kubeconfig}

volumes:
  database:
