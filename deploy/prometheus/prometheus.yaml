global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: setline
    # Each name has an address for every replica.
    dns_sd_configs:
      - names: [ingest, dispatcher]
        type: A
        port: 9090
