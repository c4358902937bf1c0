# cp .env.example .env, fill it in, and run: docker compose up --detach --build
services:
  sluice:
    build: .
    env_file: .env
    volumes:
      - data:/data
    ports:
      - 127.0.0.1:8780:8780
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    restart: unless-stopped
    logging:
      driver: local # which rotates, unlike the default

volumes:
  data:
