# Three daemons behind HAProxy, watched by Prometheus. See docs/deployment.md.

x-daemon: &daemon
  image: ${RAYCASTD_IMAGE:-raycastd}
  restart: unless-stopped
  # Longer than the daemon's --drain-time.
  stop_grace_period: 30s
  read_only: true
  tmpfs: ["/home/raycastd:uid=10001,gid=10001"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  secrets: [token]
  environment:
    RAYCASTD_TOKEN_FILE: /run/secrets/token
    RAYCASTD_LOG_FORMAT: json

services:
  raycastd-0: *daemon
  raycastd-1: *daemon
  raycastd-2: *daemon

  proxy:
    image: ${PROXY_IMAGE:-haproxy:lts}
    restart: unless-stopped
    entrypoint: [haproxy, -W, -db, -f, /etc/haproxy/haproxy.cfg]
    volumes: ["./haproxy.cfg:/etc/haproxy/haproxy.cfg:ro"]
    ports:
      - 127.0.0.1:${CONNECTION_PORT-50151}:50151
      - 127.0.0.1:${ROUTE_PORT-50152}:50152

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus}
    restart: unless-stopped
    entrypoint: [prometheus, --config.file=/etc/prometheus/prometheus.yml]
    volumes: ["./prometheus.yaml:/etc/prometheus/prometheus.yml:ro"]
    secrets: [token]
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT-9090}:9090

secrets:
  token:
    file: ${RAYCASTD_TOKEN_FILE:?name a file that holds the bearer token}
