apiVersion: 1

providers:
  - name: setline
    folder: Setline
    type: file
    options:
      path: /etc/grafana/dashboards
