# What every NATS server has in common, alone or in the cluster.
services:
  nats:
    image: ${NATS_IMAGE:-nats:2.15.1-alpine}
    entrypoint: [nats-server, --config, /etc/hookonce/nats.conf]
    environment:
      # NATS parses the value, and without the quotes takes 12e4… for a number.
      NATS_PASSWORD: '"${NATS_PASSWORD:?run scripts/up}"'
    volumes: [./:/etc/hookonce:ro]
    networks: [servers]
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    logging:
      driver: json-file
      options: { max-size: 10m, max-file: "3" }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz?js-enabled-only=true"]
      interval: 5s
      start_period: 5m
    stop_grace_period: 30s
