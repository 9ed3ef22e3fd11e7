use lintel_object::yaml::parse;
use serde_json::json;

use super::*;

const LATEST: u32 = u32::MAX;

fn pod(spec: &str) -> Value {
    json!({"spec": parse(spec).unwrap()})
}

/// Returns the reasons of the checks that a Pod with this spec fails.
fn reasons(spec: &str, level: Level, minor_version: u32) -> Vec<&'static str> {
    failed_checks(&pod(spec), level, minor_version)
        .iter()
        .map(|check| check.reason)
        .collect()
}

fn reasons_after_exclusion(spec: &str, level: Level, exclusion: &str) -> Vec<&'static str> {
    let pod = pod(spec);
    let exclusion = Exclusion::deserialize(parse(exclusion).unwrap()).unwrap();
    let mut failed = failed_checks(&pod, level, LATEST);
    apply_exclusions(&mut failed, &[exclusion]);
    failed.iter().map(|check| check.reason).collect()
}

#[test]
fn each_baseline_check_fails_with_its_reason() {
    let cases = r"
- reason: host namespaces
  spec:
    hostIPC: true
- reason: host namespaces
  spec:
    initContainers:
    - hostCgroupNamespace: true
- reason: hostPath volumes
  spec:
    volumes:
    - hostPath:
        path: /
- reason: forbidden sysctls
  spec:
    securityContext:
      sysctls:
      - name: kernel.msgmax
- reason: seLinuxOptions
  spec:
    securityContext:
      seLinuxOptions:
        role: r
- reason: forbidden AppArmor profile
  spec:
    securityContext:
      appArmorProfile:
        type: Unconfined
- reason: seccompProfile
  spec:
    securityContext:
      seccompProfile:
        type: Unconfined
- reason: hostProcess
  spec:
    securityContext:
      windowsOptions:
        hostProcess: true
- reason: hostPort
  spec:
    initContainers:
    - ports:
      - hostPort: 1
- reason: probe or lifecycle host
  spec:
    containers:
    - livenessProbe:
        tcpSocket:
          host: h
- reason: procMount
  spec:
    containers:
    - securityContext:
        procMount: Unmasked
- reason: non-default capabilities
  spec:
    containers:
    - securityContext:
        capabilities:
          add: [CHOWN, BPF]
- reason: privileged
  spec:
    ephemeralContainers:
    - securityContext:
        privileged: true
";
    for case in parse(cases).unwrap().as_array().unwrap() {
        let spec = case["spec"].to_string();
        let reason = case["reason"].as_str().unwrap();
        assert_eq!(reasons(&spec, Level::Baseline, LATEST), [reason]);
        assert!(reasons(&spec, Level::Privileged, LATEST).is_empty());
    }
}

#[test]
fn a_sysctl_is_allowed_from_the_version_that_added_it() {
    let spec = r"
securityContext:
  sysctls:
  - name: SYSCTL
";
    for (name, since) in [
        ("net.ipv4.tcp_fin_timeout", 29),
        ("net.ipv4.tcp_slow_start_after_idle", 37),
    ] {
        let spec = spec.replace("SYSCTL", name);
        assert_eq!(
            reasons(&spec, Level::Baseline, since - 1),
            ["forbidden sysctls"]
        );
        assert!(reasons(&spec, Level::Baseline, since).is_empty());
    }
}

#[test]
fn windows_pods_skip_the_linux_checks_since_1_25() {
    let spec = r"
os:
  name: windows
containers:
- name: a
";
    assert_eq!(
        reasons(spec, Level::Restricted, 25),
        ["runAsNonRoot != true"]
    );
    assert_eq!(reasons(spec, Level::Restricted, 24).len(), 4);
}

#[test]
fn a_pod_level_exclusion_allows_one_container_that_sets_nothing() {
    let fails_seccomp = |spec| {
        reasons_after_exclusion(spec, Level::Restricted, "controlName: Seccomp")
            .contains(&"seccompProfile")
    };
    let one_container = r"
containers:
- name: a
";
    let two_containers = r"
containers:
- name: a
- name: b
";
    let unconfined = r"
containers:
- securityContext:
    seccompProfile:
      type: Unconfined
";
    assert!(!fails_seccomp(one_container));
    assert!(fails_seccomp(two_containers));
    assert!(fails_seccomp(unconfined));
}

#[test]
fn an_exclusion_allows_only_its_images_and_values() {
    let spec = r"
containers:
- image: net:1
  securityContext:
    capabilities:
      add: [NET_ADMIN, NET_RAW]
";
    let by_image = r"
controlName: Capabilities
images: ['IMAGE']
";
    let by_value = r"
controlName: Capabilities
images: ['*']
restrictedField: spec.containers[*].securityContext.capabilities.add
values: ['VALUE']
";
    let passes =
        |exclusion: &str| reasons_after_exclusion(spec, Level::Baseline, exclusion).is_empty();
    assert!(passes(&by_image.replace("IMAGE", "net:*")));
    assert!(!passes(&by_image.replace("IMAGE", "other")));
    assert!(passes(&by_value.replace("VALUE", "NET_*")));
    assert!(!passes(&by_value.replace("VALUE", "NET_RAW")));
}

#[test]
fn a_user_namespace_allows_root_since_1_35() {
    let spec = r"
hostUsers: false
containers:
- securityContext:
    runAsUser: 0
    procMount: Unmasked
";
    let with_host_users = spec.replace("hostUsers: false", "hostUsers: true");
    let relaxed = ["procMount", "runAsNonRoot != true", "runAsUser=0"];
    let relaxed_reasons = |spec: &str, level, minor_version| {
        let mut failed = reasons(spec, level, minor_version);
        failed.retain(|reason| relaxed.contains(reason));
        failed
    };
    assert_eq!(relaxed_reasons(spec, Level::Restricted, 34), relaxed);
    assert_eq!(
        relaxed_reasons(&with_host_users, Level::Restricted, LATEST),
        relaxed
    );
    assert_eq!(relaxed_reasons(spec, Level::Restricted, 35), ["procMount"]);
    assert!(relaxed_reasons(spec, Level::Baseline, 35).is_empty());
}

#[test]
fn only_the_restricted_level_forbids_writable_cgroups() {
    let spec = r"
containers:
- securityContext:
    cgroupOptions:
      mountMode: MODE
";
    let fails = |mode, level| {
        reasons(&spec.replace("MODE", mode), level, LATEST).contains(&"cgroupOptions")
    };
    assert!(fails("ReadWrite", Level::Restricted));
    assert!(!fails("ReadOnly", Level::Restricted));
    assert!(!fails("ReadWrite", Level::Baseline));
}
