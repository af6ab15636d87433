# cefrflow on one machine. docs/operations.md has the steps.
#   docker compose up cpu    or    docker compose up gpu

x-cefrflow: &cefrflow
  build: .
  image: cefrflow:local
  # Open inside the container, and published on the host's loopback only.
  command: [up, --host, 0.0.0.0, --port, "8080"]
  ports: ["127.0.0.1:${CEFRFLOW_PORT:-8080}:8080"]
  user: "${CEFRFLOW_UID:-1000}"
  init: true
  restart: unless-stopped
  stop_grace_period: 75s
  environment:
    - HF_TOKEN
  volumes:
    - {type: bind, source: ./deployment, target: /deployment, bind: {create_host_path: false}}
    - {type: bind, source: ./include/cefrflow.yaml, target: /deployment/cefrflow.yaml, read_only: true}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]
    interval: 30s
    start_period: 2m

services:
  cpu: *cefrflow

  gpu:
    <<: *cefrflow
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
