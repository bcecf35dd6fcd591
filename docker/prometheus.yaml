scrape_configs:
  - job_name: raycastd
    scrape_interval: 5s
    authorization: {credentials_file: /run/secrets/token}
    static_configs:
      - targets: [raycastd-0:9151, raycastd-1:9151, raycastd-2:9151]
