# The company's own images must be named by digest. This needs no registry. docs/images.md shows signatures.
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
