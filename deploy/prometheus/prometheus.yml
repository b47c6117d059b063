global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

# Docker's DNS gives one address for each replica. The ports differ, so that an address
# which has passed to another service cannot be taken for a live replica.
scrape_configs:
  - job_name: hookonce-ingest
    dns_sd_configs:
      - { names: [ingest], type: A, port: 9090, refresh_interval: 5s }

  - job_name: hookonce-worker
    dns_sd_configs:
      - { names: [worker], type: A, port: 9091, refresh_interval: 5s }

  - job_name: hookonce-admin
    static_configs:
      - targets: ["admin:8081"]
