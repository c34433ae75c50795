# Scrapes one environment. Replace firsthop-production with its name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: firsthop-limiter
    # The name resolves to every replica, so targets follow a release.
    dns_sd_configs:
      - names: [firsthop-production-app]
        type: A
        port: 9464
        refresh_interval: 5s
    relabel_configs:
      - target_label: environment
        replacement: firsthop-production

  - job_name: firsthop-edge
    static_configs:
      - targets: ["firsthop-production-edge:8083"]
        labels:
          environment: firsthop-production

  - job_name: firsthop-backup
    # The agent. With neither backups nor alerts there is none, and the name resolves to nothing.
    dns_sd_configs:
      - names: [firsthop-production-backup]
        type: A
        port: 9464
    relabel_configs:
      - target_label: environment
        replacement: firsthop-production
