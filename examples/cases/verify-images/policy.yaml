# The company's own images must be named by digest. lintel verifies no signatures, so it runs verifyImages only
# without attestors and with mutateDigest: false.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: require-digests
spec:
  rules:
    - name: digest
      match:
        any:
          - resources:
              kinds: [Pod]
      verifyImages:
        - imageReferences: [registry.example/*]
          failureAction: Enforce
          verifyDigest: true
          mutateDigest: false
          required: false
