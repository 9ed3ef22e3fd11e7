# For release `kyverno` in namespace `kyverno`: lintel takes Kyverno's place, under Kyverno's names.
# Never use it while Kyverno is installed.
inKyvernosPlace: true
serviceAccount:
  # Of Kyverno's four accounts, this is the one that writes, and so the one that bindings and exclusions name.
  name: kyverno-background-controller
