# Two nodes and PostgreSQL. Set POSTGRES_PASSWORD in .env too, and from the repository's root run:
#   docker compose --env-file .env --file deploy/compose.cluster.yaml up --detach --build
name: sluice-cluster

x-node: &node
  build: ..
  env_file: ../.env
  environment:
    SLUICE_STORAGE_URL: postgresql://sluice@postgres/sluice
    # Apart from the URL, so that it needs no escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
  volumes:
    - data:/data # both nodes need the same config, hooks and workspace
  read_only: true
  tmpfs:
    - /tmp
  cap_drop:
    - ALL
  security_opt:
    - no-new-privileges:true
  restart: unless-stopped
  logging:
    driver: local
  depends_on:
    postgres:
      condition: service_healthy

services:
  node-1:
    <<: *node
    ports:
      - 127.0.0.1:8780:8780

  node-2:
    <<: *node
    ports:
      - 127.0.0.1:8781:8780

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server that only initialises the volume does not offer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sluice]
      interval: 2s
      retries: 30
    restart: unless-stopped
    logging:
      driver: local

volumes:
  data:
  postgres:
