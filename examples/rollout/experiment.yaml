apiVersion: v1
kind: Pod
metadata:
  name: experiment
  namespace: sandbox-ada
spec:
  containers:
    - name: shell
      image: busybox:latest
