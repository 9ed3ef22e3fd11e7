# The log agent has to read the node's log files.
apiVersion: kyverno.io/v2
kind: PolicyException
metadata:
  name: log-agent
  namespace: logging
spec:
  exceptions:
    - policyName: no-host-paths
      ruleNames: [volumes]
  match:
    any:
      - resources:
          kinds: [Pod]
          namespaces: [logging]
          names: [log-agent*]
