# For release `kyverno` in namespace `kyverno`: lintel takes Kyverno's place, under Kyverno's names.
# Never use it while Kyverno is installed.
inKyvernosPlace: true
serviceAccount:
  name: kyverno-admission-controller
