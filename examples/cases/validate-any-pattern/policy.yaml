# Every Namespace says whom to contact. Matching one of the patterns is enough.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: require-contact
spec:
  rules:
    - name: contact
      match:
        any:
          - resources:
              kinds: [Namespace]
      validate:
        failureAction: Enforce
        message: Annotate the Namespace with an email address or a chat channel.
        anyPattern:
          - metadata:
              annotations:
                example.com/email: "?*@example.com"
          - metadata:
              annotations:
                example.com/channel: "#?*"
