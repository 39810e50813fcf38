# Publishes Redis on this host's loopback, for a worker or a command outside the containers.
#
#   echo COMPOSE_FILE=docker-compose.yml:docker-compose.redis.yml >> .env

services:
  redis:
    ports:
      - 127.0.0.1:${MOOT_REDIS_PORT:-6379}:6379
