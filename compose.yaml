# PostgreSQL and two replicas, on this machine's loopback. See docs/deployment.md.
x-replica: &replica
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 45s
  cap_drop: [ALL]
  environment:
    VEILSTAT_DATABASE_URL: postgresql://veilstat@postgres/veilstat
    VEILSTAT_ADMIN_KEY: ${VEILSTAT_ADMIN_KEY:?set it to a long random key}
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random password}
  volumes:
    - data:/data
    - backups:/backups
  depends_on:
    postgres:
      condition: service_healthy

services:
  first:
    <<: *replica
    ports: ["127.0.0.1:8000:8000"]
  second:
    <<: *replica
    ports: ["127.0.0.1:8001:8000"]
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: veilstat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random password}
    volumes:
      - state:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, veilstat]
      interval: 2s
      retries: 30

volumes:
  data:
  state:
  backups:
