apiVersion: v2
name: lintel
description: A small, fast admission controller that runs Kyverno policies
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [admission, policy, kyverno]
