# Two nodes on one PostgreSQL, at 127.0.0.1:8477 and 127.0.0.1:8478.
# Put TOWN_ADMIN_TOKEN and TOWN_STORE_PASSWORD in a file named .env beside this one, then: docker compose up
name: town

x-node: &node
  build:
    context: ../..
    dockerfile: examples/deploy/Dockerfile
  environment:
    # The ports below are published on loopback only.
    TOWN_ALLOW_PLAIN_HTTP: "true"
    TOWN_STORE: postgresql://town@store/town
    TOWN_STORE_PASSWORD: ${TOWN_STORE_PASSWORD:?give the database a password}
    TOWN_ADMIN_TOKEN: ${TOWN_ADMIN_TOKEN:?give a random secret of 16 characters or more}
  depends_on:
    store:
      condition: service_healthy
  init: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 90s

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:8477:8477"]
  node-2:
    <<: *node
    ports: ["127.0.0.1:8478:8477"]
  store:
    image: postgres:17
    environment:
      POSTGRES_USER: town
      POSTGRES_PASSWORD: ${TOWN_STORE_PASSWORD:?give the database a password}
    healthcheck:
      # Over TCP, since the server that runs during the first set-up answers only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=town]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: ["store:/var/lib/postgresql/data"]

volumes:
  store:
