apiVersion: cli.kyverno.io/v1alpha1
kind: Values
policies:
  - name: allowed-priorities
    rules:
      - name: priority-class
        values:
          settings.data.allowed: batch,standard
