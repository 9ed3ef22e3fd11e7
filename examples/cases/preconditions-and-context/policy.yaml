# A Pod may ask only for a priority class that a ConfigMap lists. In this test, values.yaml stands in for the
# ConfigMap.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: allowed-priorities
spec:
  rules:
    - name: priority-class
      match:
        any:
          - resources:
              kinds: [Pod]
      context:
        - name: settings
          configMap:
            namespace: platform
            name: priorities
        - name: allowed
          variable:
            jmesPath: split(settings.data.allowed, ',')
      preconditions:
        all:
          - key: "{{ request.object.spec.priorityClassName || '' }}"
            operator: NotEquals
            value: ""
      validate:
        failureAction: Enforce
        message: "Use one of these priority classes: {{ settings.data.allowed }}."
        deny:
          conditions:
            all:
              - key: "{{ request.object.spec.priorityClassName }}"
                operator: AnyNotIn
                value: "{{ allowed }}"
