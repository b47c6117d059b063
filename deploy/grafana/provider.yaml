apiVersion: 1
providers:
  - name: hookonce
    type: file
    options:
      path: /etc/grafana/dashboards
