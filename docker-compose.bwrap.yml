# For a host without Landlock. The worker then uses bubblewrap, which needs the namespaces and the
# fresh /proc that Docker's defaults forbid.
#
#   echo COMPOSE_FILE=docker-compose.yml:docker-compose.bwrap.yml >> .env

services:
  worker:
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
