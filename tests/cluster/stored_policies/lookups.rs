//! Context entries that read from the cluster.

use crate::harness::Installed;
use crate::harness::fixtures::{WIDGET_CRD, widget};
use crate::support::{one_rule_policy, wait_until};

#[test]
fn lookups_and_discovery_follow_the_cluster() {
    let global_entry = r#"
        apiVersion: kyverno.io/v2
        kind: GlobalContextEntry
        metadata:
          name: accounts
        spec:
          kubernetesResource:
            version: v1
            resource: serviceaccounts
            namespace: default
    "#;
    let rule = r#"
        context:
          - name: limits
            configMap: {name: limits, namespace: default}
          - name: accounts
            globalReference:
              name: accounts
              jmesPath: length(@)
          - name: home
            apiCall:
              urlPath: /api/v1/namespaces/{{request.namespace}}
              jmesPath: metadata.name
        validate:
          failureAction: Enforce
          message: "{{accounts}} accounts in {{home}}"
          deny:
            conditions:
              all:
                - key: "{{accounts}}"
                  operator: GreaterThan
                  value: "{{to_number(limits.data.most)}}"
    "#;
    let cluster = Installed::new();
    cluster.kubectl("create configmap limits --from-literal=most=1");
    cluster.install_crds(WIDGET_CRD);
    cluster.apply(global_entry);
    cluster.apply_and_wait_ready(&one_rule_policy("few-accounts", "Widget", rule));
    let create_widget = || cluster.dry_run(&widget("w"));
    create_widget().success();

    cluster.kubectl("create serviceaccount second");
    wait_until("the new account to be counted", || {
        create_widget().stderr.contains("2 accounts in default")
    });

    cluster.kubectl(r#"patch configmap limits -p {"data":{"most":"2"}}"#);
    wait_until("the new limit to apply", || create_widget().is_success());
}
