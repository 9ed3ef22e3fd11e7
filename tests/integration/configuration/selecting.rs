//! Which namespaces and objects a policy is about, and when it is evaluated.

use serde_json::json;

use super::{ENFORCE, SETTLED, Site, config_map, musthave, related, template};
use crate::support::{eventually, meanwhile};

const ANYWHERE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: b}}";

#[test]
fn namespaces_are_followed_and_one_drifted_object_is_all_that_is_read() {
    let site = Site::new();
    for number in 1..=8 {
        drop(
            site.kubectl(&format!("create namespace team-{number}"))
                .ok(),
        )
    }
    site.declare(
        "nowhere",
        "",
        &[
            &musthave("{apiVersion: v1, kind: Namespace, metadata: {name: team-1}}"),
            &musthave(ANYWHERE),
        ],
    );
    site.says(
        "nowhere",
        &[
            "NonCompliant; notification - namespaces [team-1] found as specified; violation",
            "has no namespace specified",
        ],
    );
    site.declare(
        "glob",
        "namespaceSelector: {include: ['[']}",
        &[&musthave(ANYWHERE)],
    );
    site.says(
        "glob",
        &["NonCompliant", "error parsing 'include' pattern '['"],
    );

    let selector = "namespaceSelector: {include: ['team-*'], exclude: [team-8], matchExpressions: [{key: spared, operator: DoesNotExist}]}";
    site.declare(
        "teams",
        &format!("{ENFORCE}, {selector}"),
        &[&musthave(ANYWHERE)],
    );
    site.says("teams", &["Compliant; notification - configmaps [c] found as specified in namespaces: team-1, team-2, team-3, team-4, team-5, team-6, team-7"]);
    let reads = || {
        let served = site.kubectl("get --raw /metrics").ok();
        crate::support::sum_of(
            &served,
            "apiserver_request_total",
            &[r#"resource="configmaps""#, r#"verb="GET""#],
        )
    };
    let before = reads();
    site.kubectl_with(
        "replace -n team-3 -f -",
        &format!("---\n{}", ANYWHERE.replace("a: b", "a: drift")),
    )
    .ok();
    site.says(
        "teams",
        &[
            "Compliant",
            "found as specified in namespaces: team-1, team-2, team-3,",
        ],
    );
    eventually("the repair", || {
        (site.metric("lintel_background_writes_total", &[r#"verb="update""#]) == 1.0).then_some(())
    });
    assert!(reads() - before < 7.0, "{before} {}", reads());

    site.while_down(|| drop(site.kubectl("label namespace team-1 spared=yes").ok()));
    site.kubectl("create namespace team-9").ok();
    site.kubectl("delete namespace team-2").ok();
    let status = site.says(
        "teams",
        &[
            "Compliant; notification - configmaps [c] found as specified in namespaces: team-3,",
            "team-9",
        ],
    );
    assert_eq!(
        related(&status),
        [3, 4, 5, 6, 7, 9].map(|number| format!("team-{number}/c"))
    );
}

#[test]
fn an_object_selector_follows_labels_and_spares_what_does_not_match_the_body() {
    let site = Site::new();
    let any = |data: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{namespace: default}}, data: {{{data}}}}}"
        )
    };
    let picked = |compliance: &str, data| {
        template(
            &format!("{compliance}, objectSelector: {{matchLabels: {{picked: 'yes'}}}}"),
            &any(data),
        )
    };
    site.declare("some", ENFORCE, &[&musthave(&any("v: bad"))]);
    site.declare(
        "picked",
        ENFORCE,
        &[
            &picked("musthave", "seen: 'yes'"),
            &picked("mustnothave", "v: bad"),
        ],
    );
    site.says(
        "picked",
        &["Compliant", "No objects of kind ConfigMap were matched"],
    );
    site.says("some", &["NonCompliant"]);
    site.apply(
        &[
            config_map("good", "v: good"),
            config_map("bad", "v: bad"),
            config_map("other", "v: bad"),
        ]
        .join("\n---\n"),
    )
    .ok();
    assert_eq!(
        related(&site.says("some", &["Compliant", "[bad, other]"])),
        ["default/bad", "default/other"]
    );

    site.kubectl("label configmap good bad picked=yes").ok();
    site.awaits("configmap bad", "", json!(null));
    site.awaits("configmap good", "/data/seen", json!("yes"));
    assert_eq!(
        site.get("configmap other").unwrap()["data"],
        json!({"v": "bad"})
    );
    site.declare(
        "wrong",
        "",
        &[&template(
            "musthave, objectSelector: {matchExpressions: [{key: a, operator: Maybe}]}",
            &any(""),
        )],
    );
    site.says(
        "wrong",
        &["NonCompliant", "Error parsing provided objectSelector"],
    );
}

#[test]
fn intervals_replace_the_watch_and_a_restless_object_is_paced() {
    let site = Site::new();
    site.kubectl("create configmap c --from-literal a=b").ok();
    let selector = "namespaceSelector: {include: [default, 'new-*']}";
    site.declare(
        "never",
        "evaluationInterval: {compliant: never}",
        &[&musthave(&config_map("c", "a: b"))],
    );
    site.declare(
        "hourly",
        &format!("evaluationInterval: {{compliant: 1h, noncompliant: 1h}}, {selector}"),
        &[&musthave(ANYWHERE)],
    );
    site.declare(
        "often",
        "evaluationInterval: {compliant: 1s, noncompliant: 1s}",
        &[&musthave(&config_map("c", "a: b"))],
    );
    let never = site.says(
        "never",
        &[
            "Compliant",
            "will not be evaluated again due to spec.evaluationInterval.compliant",
        ],
    );
    let hourly = site.says("hourly", &SETTLED);
    site.says("often", &SETTLED);

    site.kubectl("delete configmap c").ok();
    site.kubectl("create namespace unselected").ok();
    site.says("often", &["NonCompliant"]);
    site.script("restart", "").ok();
    eventually("some evaluations", || {
        (site.evaluations("often") >= 2.0).then_some(())
    });
    assert_eq!(
        [
            site.policy("never")["status"].take(),
            site.policy("hourly")["status"].take()
        ],
        [never, hourly]
    );
    site.kubectl("create namespace new-one").ok();
    site.says("hourly", &["NonCompliant", "default, new-one"]);

    // ComponentStatus can be read and not watched.
    let unwatchable = musthave("{apiVersion: v1, kind: ComponentStatus, metadata: {name: etcd-0}}");
    site.declare("blind", "", &[&unwatchable]);
    site.says(
        "blind",
        &[
            "NonCompliant",
            "it may require evaluationInterval to be set",
        ],
    );
    site.declare(
        "blind",
        "evaluationInterval: {compliant: 5s, noncompliant: 5s}",
        &[&unwatchable],
    );
    site.says("blind", &SETTLED);

    site.kubectl("create configmap source --from-literal n=0")
        .ok();
    site.declare(
        "copy",
        ENFORCE,
        &[&musthave(&config_map(
            "copy",
            r#"v: '{{ fromConfigMap "default" "source" "n" }}'"#,
        ))],
    );
    site.says("copy", &SETTLED);
    let began = std::time::Instant::now();
    let count = std::sync::atomic::AtomicUsize::new(0);
    let change = || {
        let number = count.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1;
        site.kubectl(&format!(
            r#"patch configmap source -p {{"data":{{"n":"{number}"}}}}"#
        ))
        .ok();
    };
    let changes = meanwhile(change, || {
        eventually("many changes", || {
            (count.load(std::sync::atomic::Ordering::Relaxed) >= 30).then_some(())
        })
    });
    site.awaits("configmap copy", "/data/v", json!(changes.to_string()));
    assert!(site.evaluations("copy") <= 7.0 + began.elapsed().as_secs_f64() / 2.0);
}
